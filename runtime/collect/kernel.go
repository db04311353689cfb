package collect

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

const (
	pageSize        = 4096
	maxDataSize     = 4 << 20
	maxWatermark    = 1 << 20
	pollMillisecond = 100
	capUserTimeZero = 1 << 4
)

// Kernel is the Source that is real: an event pair on every CPU.
type Kernel struct {
	events   []perfdata.Event
	info     perfdata.PTInfo
	rings    []*Ring
	traces   []unix.PollFd // the PT events; a negative one has hung up
	files    []int         // each CPU's PT event, then its sideband event
	mappings [][]byte
}

// Check returns nil if this user can collect on this host, and otherwise one
// line that says what is lacking and how to get it.
func Check() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	k, err := Open(unix.Gettid(), minRingSize)
	if err == nil {
		k.Close()
	}
	return err
}

// Open starts tracing a process that has one thread, and all that it starts
// until they exec. The AUX rings are of ringSize, or as near as can be locked.
func Open(pid int, ringSize uint64) (*Kernel, error) {
	pmu, err := thisHost.pmu()
	if err != nil {
		return nil, err
	}
	cpus, err := thisHost.cpus()
	if err != nil {
		return nil, err
	}
	var locked unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked) == nil {
		locked.Cur = locked.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &locked)
	}
	k, err := shrinkToFit(ringSize, func(size uint64) (*Kernel, error) {
		return openEvents(pmu.Events(), pid, cpus, dataSize(size), size)
	})
	if err != nil {
		return nil, err
	}
	clock := stableCopy(k.rings[0].Page)
	if clock.Capabilities&capUserTimeZero == 0 {
		k.Close()
		return nil, errors.New("the kernel does not relate the TSC to perf's clock: it takes bare metal and a stable TSC (see `dmesg | grep -i tsc`)")
	}
	k.info = pmu.Info(&clock)
	return k, nil
}

func dataSize(ringSize uint64) uint64 { return min(max(ringSize/8, minRingSize), maxDataSize) }

var errCannotLock = errors.New("too little memory can be locked for the trace's rings: raise `ulimit -l` or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK")

// shrinkToFit asks the kernel, as the limit depends on the user's other
// recordings and on privilege.
func shrinkToFit(size uint64, open func(uint64) (*Kernel, error)) (*Kernel, error) {
	for ; ; size /= 2 {
		if k, err := open(size); !errors.Is(err, errCannotLock) || size <= minRingSize {
			return k, err
		}
	}
}

func stableCopy(page *unix.PerfEventMmapPage) unix.PerfEventMmapPage {
	for {
		before := atomic.LoadUint32(&page.Lock)
		if snapshot := *page; before%2 == 0 && atomic.LoadUint32(&page.Lock) == before {
			return snapshot
		}
	}
}

// openEvents maps no AUX rings if auxSize is 0.
func openEvents(events []perfdata.Event, pid int, cpus []int, dataSize, auxSize uint64) (*Kernel, error) {
	k := &Kernel{events: events}
	events[0].Attr.Aux_watermark = uint32(min(auxSize/4, maxWatermark))
	var err error
	for _, cpu := range cpus {
		if err == nil {
			err = k.openCPU(pid, cpu, dataSize, auxSize)
		}
	}
	// Sideband first, so that no packet is without its thread.
	for _, fd := range slices.Backward(k.files) {
		if err == nil {
			err = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_ENABLE, 0)
		}
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *Kernel) openCPU(pid, cpu int, dataSize, auxSize uint64) error {
	var fds [2]int
	for i := range fds {
		event := &k.events[i]
		fd, err := unix.PerfEventOpen(&event.Attr, pid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if err != nil {
			return explainOpen(err, thisHost)
		}
		fds[i], k.files = fd, append(k.files, fd)
		var id uint64
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.PERF_EVENT_IOC_ID, uintptr(unsafe.Pointer(&id))); errno != 0 {
			return os.NewSyscallError("PERF_EVENT_IOC_ID", errno)
		}
		event.IDs = append(event.IDs, id)
	}
	base, err := k.mapRing(fds[0], 0, pageSize+dataSize)
	if err != nil {
		return err
	}
	ring := &Ring{CPU: uint32(cpu), Page: (*unix.PerfEventMmapPage)(unsafe.Pointer(&base[0])), Data: base[pageSize:]}
	if auxSize != 0 {
		ring.Page.Aux_offset, ring.Page.Aux_size = pageSize+dataSize, auxSize
		if ring.Aux, err = k.mapRing(fds[0], pageSize+dataSize, auxSize); err != nil {
			return err
		}
	}
	k.rings, k.traces = append(k.rings, ring), append(k.traces, unix.PollFd{Fd: int32(fds[0]), Events: unix.POLLIN})
	return os.NewSyscallError("PERF_EVENT_IOC_SET_OUTPUT", unix.IoctlSetInt(fds[1], unix.PERF_EVENT_IOC_SET_OUTPUT, fds[0]))
}

// mapRing maps for writing: the kernel overwrites a ring that is read-only.
func (k *Kernel) mapRing(fd int, offset, size uint64) ([]byte, error) {
	mapping, err := unix.Mmap(fd, int64(offset), int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOMEM) {
		return nil, errCannotLock
	}
	if err != nil {
		return nil, fmt.Errorf("cannot map the trace's rings: %w", err)
	}
	k.mappings = append(k.mappings, mapping)
	return mapping, nil
}

func explainOpen(err error, h host) error {
	advice := "see `dmesg`"
	switch {
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM), errors.Is(err, unix.ENOSYS):
		advice = "grant CAP_PERFMON, and in a container let the seccomp profile allow perf_event_open"
		if level := h.number("proc/sys/kernel/perf_event_paranoid", 10); level > 2 {
			advice = fmt.Sprintf("kernel.perf_event_paranoid is %d; run `sudo sysctl kernel.perf_event_paranoid=2`", level)
		}
	case errors.Is(err, unix.EBUSY):
		advice = "something else is using Intel PT or LBR; stop that profiler"
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.E2BIG):
		advice = "it takes Linux 5.13 or later"
	case errors.Is(err, unix.EMFILE):
		advice = "it takes two descriptors for each CPU; raise `ulimit -n`"
	case errors.Is(err, unix.ESRCH):
		advice = "the process has gone"
	}
	return fmt.Errorf("cannot open Intel PT (%w): %s", err, advice)
}

// Describe implements Source.
func (k *Kernel) Describe() ([]perfdata.Event, perfdata.PTInfo) { return k.events, k.info }

// Rings implements Source.
func (k *Kernel) Rings() []*Ring { return k.rings }

// Wait implements Source. An event hangs up once its task and every task that
// inherited it have exited or called exec.
func (k *Kernel) Wait() bool {
	if _, err := unix.Poll(k.traces, pollMillisecond); err != nil {
		return true
	}
	alive := false
	for i := range k.traces {
		if k.traces[i].Revents&unix.POLLHUP != 0 {
			k.traces[i].Fd = -1
		}
		alive = alive || k.traces[i].Fd >= 0
	}
	return alive
}

// Enable implements Source. It reaches inherited events too, and costs little
// for one that is enabled already.
func (k *Kernel) Enable() (err error) {
	for i := 0; i < len(k.files); i += 2 {
		err = errors.Join(err, unix.IoctlSetInt(k.files[i], unix.PERF_EVENT_IOC_ENABLE, 0))
	}
	return err
}

// Disable implements Source.
func (k *Kernel) Disable() (err error) {
	for _, fd := range k.files {
		err = errors.Join(err, unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_DISABLE, 0))
	}
	return err
}

// Close frees the rings.
func (k *Kernel) Close() {
	for _, mapping := range slices.Backward(k.mappings) {
		_ = unix.Munmap(mapping)
	}
	for _, fd := range k.files {
		_ = unix.Close(fd)
	}
}
