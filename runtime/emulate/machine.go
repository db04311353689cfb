// Package emulate stands in for Intel PT on a CPU without PTWRITE. It traps the
// instruction with ptrace, and fills rings as the CPU and the kernel would.
package emulate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
	"hardrace/runtime/collect"
)

const (
	cpuCount = 4
	pmuType  = 8
	// The tasks wait for a crowded ring to be drained, so small rings will do.
	ringSize   = 64 << 10
	switchTime = 1000 // ns on each side of a context switch
	patience   = 100 * time.Millisecond
)

// A Machine runs a process's PTWRITEs on emulated CPUs. It is a collect.Source.
type Machine struct {
	faults Faults
	pmu    collect.PMU
	wanted chan struct{} // a ring wants draining
	done   chan struct{}

	mutex    sync.Mutex
	drained  *sync.Cond
	cpus     [cpuCount]cpu
	random   *rand.Rand
	boot     time.Time
	now      uint64 // in ns, before any skew
	writes   uint64
	forks    int
	disabled bool
}

// Attach takes over a process that has one thread, and all that it starts
// until they exec. The calling process must wait for no children meanwhile.
func Attach(pid int, faults Faults) (*Machine, error) {
	if collect.HasPTWrite() {
		return nil, errors.New("this CPU executes PTWRITE itself, so there is nothing to trap: leave out --emulate")
	}
	m := newMachine(faults)
	attached := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer close(m.done)
		tracer, err := attach(pid, m)
		attached <- err
		if err == nil {
			tracer.run()
		}
	}()
	return m, <-attached
}

func newMachine(faults Faults) *Machine {
	m := &Machine{
		faults: faults, wanted: make(chan struct{}, 1), done: make(chan struct{}),
		random: rand.New(rand.NewPCG(faults.Seed, 0)), boot: time.Now().Add(-time.Second),
		pmu: collect.PMU{
			Type: pmuType, CYC: true, MTCPeriod: 3, PSBPeriod: psbPeriod,
			RatioNumerator: tscPerCrystal, RatioDenominator: 1, MaxNonTurboRatio: nonTurboRatio,
		},
	}
	m.drained = sync.NewCond(&m.mutex)
	if faults.Coarse {
		m.pmu.CYC, m.pmu.MTCPeriod = false, 9
	}
	for i, rank := range m.random.Perm(cpuCount) {
		page := &unix.PerfEventMmapPage{Time_shift: 31, Time_mult: 1 << 31 / tscPerNanosecond}
		m.cpus[i] = cpu{
			Ring:   &collect.Ring{CPU: uint32(i), Page: page, Data: make([]byte, ringSize), Aux: make([]byte, ringSize)},
			stream: stream{withCYC: m.pmu.CYC, mtcPeriod: m.pmu.MTCPeriod},
			skew:   faults.Skew * uint64(rank) / (cpuCount - 1),
		}
	}
	return m
}

// Describe implements collect.Source.
func (m *Machine) Describe() ([]perfdata.Event, perfdata.PTInfo) {
	events := m.pmu.Events()
	for i := range uint64(cpuCount) {
		events[0].IDs = append(events[0].IDs, traceID+i)
		events[1].IDs = append(events[1].IDs, sidebandID+i)
	}
	return events, m.pmu.Info(m.cpus[0].Page)
}

// Rings implements collect.Source.
func (m *Machine) Rings() (rings []*collect.Ring) {
	for i := range m.cpus {
		rings = append(rings, m.cpus[i].Ring)
	}
	return rings
}

// Wait implements collect.Source.
func (m *Machine) Wait() bool {
	select {
	case <-m.done:
		return false
	case <-m.wanted:
	case <-time.After(patience):
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.publish()
	return true
}

// Enable implements collect.Source.
func (m *Machine) Enable() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for i := range m.cpus {
		m.cpus[i].halted = false
	}
	m.drained.Broadcast()
	return nil
}

// Disable implements collect.Source.
func (m *Machine) Disable() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.publish()
	m.disabled = true
	m.drained.Broadcast()
	return nil
}

func (m *Machine) publish() {
	for i := range m.cpus {
		m.cpus[i].publish(m.tick(1), 0)
	}
}

func (m *Machine) wake() {
	select {
	case m.wanted <- struct{}{}:
	default:
	}
}

// tick moves the time on by at least step.
func (m *Machine) tick(step uint64) uint64 {
	m.now += step
	return m.now
}

// begin locks the machine once every ring has room, and reports whether it is tracing.
func (m *Machine) begin() bool {
	m.mutex.Lock()
	for i := range m.cpus {
		for !m.disabled && m.cpus[i].crowded() {
			m.wake()
			m.drained.Wait()
		}
	}
	m.now = max(m.now, uint64(time.Since(m.boot)))
	return !m.disabled
}

func (m *Machine) switchOut(c *cpu) {
	if c.current != nil {
		c.record(m.tick(switchTime), perfdata.Record{Type: unix.PERF_RECORD_SWITCH, Misc: unix.PERF_RECORD_MISC_SWITCH_OUT})
		c.current = nil
	}
}

// schedule puts a task on its CPU.
func (m *Machine) schedule(t *task) *cpu {
	c := &m.cpus[t.cpu]
	if c.current == t {
		return c
	}
	// Between threads of one process, the kernel may leave tracing on.
	seamless := c.current != nil && c.current.process == t.process && !m.faults.Coarse
	m.switchOut(c)
	c.current, c.last = t, perfdata.SampleID{PID: uint32(t.process.pid), TID: uint32(t.tid)}
	if now := m.tick(switchTime); !seamless && !c.halted {
		c.stream.start(c.tsc(now))
	}
	if !c.started {
		c.started = true
		c.record(m.tick(switchTime), perfdata.Record{Type: unix.PERF_RECORD_ITRACE_START, PID: c.last.PID, TID: c.last.TID})
	}
	c.record(m.tick(switchTime), perfdata.Record{Type: unix.PERF_RECORD_SWITCH})
	// No switch record could betray a skew that is longer than a run.
	m.tick(switchTime + m.faults.Skew)
	return c
}

func (m *Machine) deschedule(t *task) {
	if c := &m.cpus[t.cpu]; c.current == t {
		m.switchOut(c)
	}
}

func (m *Machine) write(t *task, payload uint64, size int, ip uint64) {
	defer m.mutex.Unlock()
	if !m.begin() {
		return
	}
	if m.faults.Migrate && m.random.IntN(8) == 0 {
		m.deschedule(t)
		t.cpu = m.random.IntN(cpuCount)
	}
	c := m.schedule(t)
	tsc := c.tsc(m.tick(1))
	due := func(period uint64) bool { return period != 0 && m.writes != 0 && m.writes%period == 0 }
	switch {
	case c.halted:
	case due(m.faults.Full):
		c.stream.write(tsc, payload, size, ip)
		c.publish(m.tick(1), unix.PERF_AUX_FLAG_TRUNCATED)
		c.halted, c.stream.synced = true, false
		m.wake()
	case due(m.faults.Overflow):
		c.stream.overflow(tsc)
	default:
		c.stream.write(tsc, payload, size, ip)
	}
	m.writes++
}

// tell writes a record about a task, from that task.
func (m *Machine) tell(t *task, r perfdata.Record, leaves bool) {
	defer m.mutex.Unlock()
	if !m.begin() {
		return
	}
	c := m.schedule(t)
	c.record(m.tick(switchTime), r)
	if m.tick(switchTime); leaves {
		m.switchOut(c)
	}
}

func about(kind uint32, t, parent *task) perfdata.Record {
	return perfdata.Record{
		Type: kind, PID: uint32(t.process.pid), TID: uint32(t.tid),
		ParentPID: uint32(parent.process.pid), ParentTID: uint32(parent.tid),
	}
}

func (m *Machine) forked(parent, child *task) {
	m.forks++
	child.cpu = m.forks % cpuCount
	m.tell(parent, about(unix.PERF_RECORD_FORK, child, parent), false)
}

func (m *Machine) exited(t *task) { m.tell(t, about(unix.PERF_RECORD_EXIT, t, t), true) }

// left takes a task off its CPU.
func (m *Machine) left(t *task) {
	defer m.mutex.Unlock()
	if m.begin() {
		m.deschedule(t)
	}
}

func (m *Machine) named(t *task, byExec bool) {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", t.tid))
	r := about(unix.PERF_RECORD_COMM, t, t)
	r.Comm = strings.TrimSuffix(string(name), "\n")
	if byExec {
		r.Misc = unix.PERF_RECORD_MISC_COMM_EXEC
	}
	m.tell(t, r, byExec)
}
