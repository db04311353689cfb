package e2e

import (
	"flag"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var soakTime = flag.Duration("soak", 0, "monitor memcached for this `long`; needs a longer -patience")

const mebibyte = 1 << 20

// TestSoak monitors a loaded memcached, and a program of ours that races when
// nine tenths of the time have passed.
func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("needs -soak")
	}
	t.Run("complete", func(t *testing.T) { soak(t) })
	t.Run("budget", func(t *testing.T) { soak(t, "--budget", "1%") })
}

func soak(t *testing.T, flags ...string) {
	const samples = 120
	t.Parallel()
	s := newSite(t, flags...)
	monitor := s.monitor(append(toFile, "--listen", "127.0.0.1:0")...)
	cache := s.start(append([]string{s.instrument("/usr/bin/memcached", flags...)}, memcached.args("-1")...)...)
	ours := s.serve("busy")
	stopLoad := pacedLoad(s.T, listeningAddress(cache))

	gauges := []gauge{
		{name: "the monitor's memory", read: func() int64 { return residentBytes(monitor) }},
		{name: "memcached's memory", read: func() int64 { return residentBytes(cache) }},
		{name: "the folder", read: func() int64 { return storedBytes(s.T, s.path(traceFolder)) }},
	}
	var lag float64
	began, ticks := time.Now(), time.Tick(*soakTime/samples)
	for sample := range samples {
		<-ticks
		for i := range gauges {
			gauges[i].values = append(gauges[i].values, gauges[i].read())
		}
		lag = max(lag, s.metric("hardrace_lag_seconds"))
		if sample == samples*9/10 {
			plantRace(ours)
		}
	}
	elapsed := time.Since(began)
	s.Logf("%.0f batches of requests a second; %.0f records, %.0f bytes lost, lag at most %.1f s; the monitor used %.1f%% of a core",
		float64(stopLoad())/elapsed.Seconds(), s.metric("hardrace_records_total"), s.metric("hardrace_lost_bytes_total"), lag,
		100*s.metric("process_cpu_seconds_total")/time.Since(began).Seconds())
	for _, g := range gauges {
		g.wantFlat(s.T)
	}

	ours.finish()
	if result := cache.end(syscall.SIGTERM); result.status != 0 {
		s.Errorf("memcached was harmed: %s", result)
	}
	s.awaitNoTraces()
	result := monitor.end(syscall.SIGTERM)
	found := s.parseReport(readFile(s.T, s.path("report.json")), result)
	s.Logf("%d races; losses: %v", len(found.Races), found.Losses)
	if len(found.Losses) > 0 {
		s.Error("the monitor did not see all that was recorded")
	}
}

func plantRace(ours service) {
	const promptly = 10 * time.Second
	planted := time.Now()
	ours.order("late")
	ours.shell.awaitRace("late")
	delay := time.Since(planted)
	if ours.shell.Logf("the planted race was reported after %.1f s", delay.Seconds()); delay > promptly {
		ours.shell.Errorf("that is over %v", promptly)
	}
}

// pacedLoad keeps clients going, each over one connection after another, until
// it is stopped. Then it gives the number of batches so far.
func pacedLoad(t *testing.T, address string) (stop func() int64) {
	const clients, pause = 4, 10 * time.Millisecond
	target, err := net.ResolveTCPAddr("tcp", address)
	must(t, err)
	var (
		batches atomic.Int64
		stopped atomic.Bool
		group   errgroup.Group
	)
	paced := server{batch: func(key string, round int) (string, string) {
		if stopped.Load() {
			return "", ""
		}
		time.Sleep(pause)
		batches.Add(1)
		return memcached.batch(key, round)
	}}
	for client := range clients {
		group.Go(func() (err error) {
			for err == nil && !stopped.Load() {
				_, err = paced.load(target, client)
			}
			return err
		})
	}
	return func() int64 {
		stopped.Store(true)
		must(t, group.Wait())
		return batches.Load()
	}
}

// gauge is a size that is sampled at even times.
type gauge struct {
	name   string
	read   func() int64
	values []int64
}

// wantFlat compares the last quarter with the second, since the first is for warming up.
func (g gauge) wantFlat(t *testing.T) {
	t.Helper()
	var medians []float64
	for quarter := range slices.Chunk(g.values, len(g.values)/4) {
		medians = append(medians, float64(slices.Sorted(slices.Values(quarter))[len(quarter)/2])/mebibyte)
	}
	t.Logf("%s in MiB: median of each quarter %.1f, peak %.1f", g.name, medians, float64(slices.Max(g.values))/mebibyte)
	if medians[3] > 1.1*medians[1]+2 {
		t.Errorf("%s grew by more than a tenth and 2 MiB", g.name)
	}
}

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

func residentBytes(p *process) int64 {
	match := residentLine.FindSubmatch(readFile(p.shell.T, fmt.Sprintf("/proc/%d/status", p.Process.Pid)))
	if match == nil {
		p.shell.Fatalf("%q has ended: %s\n%s", p.Args, p.wait(), p.shell.text("notes"))
	}
	kibibytes, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return kibibytes << 10
}

// storedBytes leaves out holes.
func storedBytes(t *testing.T, dir string) (total int64) {
	for _, info := range files(t, dir) {
		total += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	return total
}
