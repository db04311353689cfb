package bench

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	// Looks are this far apart once a program is under way. The kernel keeps the
	// counters, so a look costs microseconds whatever the program's size.
	lookInterval = 10 * time.Millisecond
	// New processes are searched for often in the first looks, then once in as many.
	searchEvery = 10
)

// memory is what one process has resident, in bytes.
type memory struct{ own, shared, highest uint64 }

func memoryOf(pid int) (m memory) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	fields := map[string]*uint64{"RssAnon": &m.own, "RssFile": &m.own, "RssShmem": &m.shared, "VmHWM": &m.highest}
	for line := range strings.Lines(string(status)) {
		if name, value, _ := strings.Cut(line, ":"); fields[name] != nil {
			kibibytes, _ := strconv.ParseUint(strings.Trim(value, " \tkB\n"), 10, 64)
			*fields[name] += kibibytes << 10
		}
	}
	return m
}

// watchMemory returns the most that a session's processes held together before ctx
// ended. Shared memory, such as the rings between program and detector, counts once.
func watchMemory(ctx context.Context, leader int) (peak uint64) {
	pids := []int{leader}
	for look := 1; ; look++ {
		var own, shared uint64
		for _, pid := range pids {
			m := memoryOf(pid)
			own, shared, peak = own+m.own, max(shared, m.shared), max(peak, m.highest)
		}
		peak = max(peak, own+shared)
		select {
		case <-ctx.Done():
			return peak
		case <-time.After(min(time.Duration(look)*time.Millisecond, lookInterval)):
		}
		if look < searchEvery && look%2 == 1 || look%searchEvery == 0 {
			pids = processes(inSession(leader))
		}
	}
}
