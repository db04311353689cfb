package pt

import (
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

// A machine runs threads on CPUs at random, and knows the truth about every write.
type machine struct {
	*recorder
	random  *rand.Rand
	config  uint64
	skew    uint64 // the most by which two CPUs' clocks differ
	minRun  uint64
	settle  uint64 // the least time between a switch and a write
	forPerf bool   // AUX data is cut only between packets

	now     uint64
	cpus    []*machineCPU
	threads []Task
	truth   []call // writes, with their index as the payload, and forks
}

type machineCPU struct {
	encoder
	number      uint32
	skew, since uint64
	task        Task
	tracing     bool
}

func (m *machine) run(t testing.TB, seed uint64, steps int) []byte {
	m.recorder, m.random = newRecorder(t, m.config, testInfo), rand.New(rand.NewPCG(seed, 1))
	m.now, m.threads = 1_000_000, []Task{alice}
	for number := range uint32(1 + m.random.IntN(5)) {
		m.cpus = append(m.cpus, &machineCPU{encoder: encoder{config: m.config}, number: number, skew: m.random.Uint64N(m.skew + 1)})
	}
	for range steps {
		m.now += 1 + m.random.Uint64N(100)
		m.step(m.cpus[m.random.IntN(len(m.cpus))])
	}
	for _, c := range m.cpus {
		if c.task.isThread() {
			m.leave(c)
		}
		m.aux(c.number, c.bytes)
	}
	return m.finish()
}

func (m *machine) step(c *machineCPU) {
	switch choice := m.random.IntN(100); {
	case !c.task.isThread():
		m.enter(c)
	case choice < 10:
		if m.leave(c); choice < 5 {
			m.enter(c)
		}
		c.tracing = c.task.isThread()
	case choice < 11 && len(m.threads) < 8:
		child := Task{100, 100 + uint32(len(m.threads))}
		m.now += m.settle
		m.fork(c.number, m.now+c.skew, c.task, child)
		m.threads, m.truth = append(m.threads, child), append(m.truth, call{kind: stepFork, task: c.task, child: child})
	case choice < 13:
		c.until(m.now + c.skew).sync(m.now + c.skew)
	case choice < 18:
		size := len(c.bytes)
		if !m.forPerf {
			size = m.random.IntN(size + 1)
		}
		m.aux(c.number, c.bytes[:size])
		c.bytes = c.bytes[size:]
	default:
		w := Write{uint64(len(m.truth)), 0x40_0000 + m.random.Uint64N(1<<m.random.IntN(40)), m.now + c.skew}
		c.write(w.Time, w.Payload, w.IP)
		m.truth = append(m.truth, call{kind: stepWrites, Write: w, task: c.task})
	}
}

// enter starts an idle thread. Straight after another, tracing just goes on.
func (m *machine) enter(c *machineCPU) {
	task := m.threads[m.random.IntN(len(m.threads))]
	if slices.ContainsFunc(m.cpus, func(c *machineCPU) bool { return c.task == task }) {
		return
	}
	switch m.now++; {
	case c.tsc == 0:
		m.record(c.number, m.now+c.skew, task, perfdata.Record{Type: unix.PERF_RECORD_ITRACE_START, PID: task.PID, TID: task.TID})
		c.sync(m.now + c.skew)
	case !c.tracing:
		c.enable(m.now + c.skew)
	}
	m.now++
	m.switchIn(c.number, m.now+c.skew, task)
	c.task, c.since, c.tracing = task, m.now, true
	m.now += m.settle
}

func (m *machine) leave(c *machineCPU) {
	m.now = max(m.now+m.settle, c.since+m.minRun)
	m.switchOut(c.number, m.now+c.skew, c.task)
	c.until(m.now + c.skew)
	c.task = Task{}
}

// check fails on any write that is wrong, and on any that is missing or out of order before a gap.
func (m *machine) check(t *testing.T, got *transcript) {
	t.Helper()
	pending := map[Task][]call{}
	for _, c := range m.truth {
		pending[c.task] = append(pending[c.task], c)
	}
	born, afterGap := map[Task]bool{alice: true}, false
	for _, c := range got.calls {
		own := pending[c.task]
		switch c.kind {
		case stepGap:
			afterGap = true
		case stepFork:
			// The parent's next writes may share the fork's tick, and so come before it.
			i := slices.IndexFunc(own, func(o call) bool { return o.child == c.child })
			if i != 0 && !afterGap {
				t.Fatalf("the fork of %v comes before %d of its parent's steps", c.child, i)
			}
			born[c.child], pending[c.task] = true, slices.Delete(own, max(i, 0), i+1)
		case stepWrites:
			want := m.truth[c.Payload]
			if c.task != want.task || c.IP != want.IP || distance(c.Time, want.Time) > got.resolution {
				t.Fatalf("got %+v, want %+v within %d ns", c, want, got.resolution)
			}
			i := slices.IndexFunc(own, func(o call) bool { return o.kind == stepWrites })
			if !afterGap && (!born[c.task] || own[i].Payload != c.Payload) {
				t.Fatalf("%+v comes before its thread's fork or before %+v", c, own[i])
			}
			if i >= 0 {
				pending[c.task] = slices.Delete(own, i, i+1)
			}
		}
	}
	if !afterGap && len(got.calls) != len(m.truth) {
		t.Fatalf("%d calls of %d, and no gap", len(got.calls), len(m.truth))
	}
}

func TestRandomSchedulesDecodeToTheTruth(t *testing.T) {
	const coarse, noMTC = plainTrace&^(15<<14) | 9<<14, plainTrace &^ withMTC
	for name, c := range map[string]struct {
		machine
		gaps string // the only reason that there may be, and must be for some seed
	}{
		"cycles":                 {machine: machine{config: plainTrace | withCYC, settle: 30}},
		"cycles, long period":    {machine: machine{config: coarse | withCYC, settle: 700}},
		"no cycles":              {machine: machine{config: plainTrace, settle: 400}},
		"skew":                   {machine: machine{config: plainTrace | withCYC, settle: 30, skew: 2000, minRun: 2001}},
		"skew, no cycles":        {machine: machine{config: plainTrace, settle: 400, skew: 2000, minRun: 2001}},
		"writes beside switches": {machine{config: plainTrace | withCYC}, reasonAmbiguous},
		"coarse":                 {machine{config: coarse, settle: 400}, reasonAmbiguous},
		"only TSC":               {machine{config: noMTC, settle: 400}, reasonAmbiguous},
	} {
		t.Run(name, func(t *testing.T) {
			gaps := 0
			for seed := range uint64(60) {
				m := c.machine
				got := read(t, m.run(t, seed, 2000))
				m.check(t, got)
				for _, gap := range got.only(stepGap) {
					if gaps++; gap.reason != c.gaps {
						t.Fatalf("seed %d: gap %+v", seed, gap)
					}
				}
			}
			if gaps == 0 && c.gaps != "" {
				t.Error("no schedule was hard enough to cause a gap")
			}
		})
	}
}

func TestPerfReadsOurFilesWithTheSameThreads(t *testing.T) {
	for seed := range uint64(3) {
		m := machine{config: plainTrace | withCYC, settle: 400, forPerf: true}
		file := m.run(t, seed, 2000)
		byPayload := func(calls []call) []call {
			slices.SortFunc(calls, func(x, y call) int { return int(x.Payload) - int(y.Payload) })
			return calls
		}
		compareWrites(t, byPayload(read(t, file).only(stepWrites)), byPayload(perfScript(t, saved(t, file))))
	}
}

// A writer can be killed after any byte.
func TestEveryPrefixOfAFileIsRefusedOrHasAGap(t *testing.T) {
	m := machine{config: plainTrace | withCYC, settle: 30}
	file := m.run(t, 4, 150)
	start := len(newRecorder(t, m.config, testInfo).file.bytes)
	for size := range len(file) {
		got, err := tryRead(t, file[:size])
		if size < start {
			if err == nil || got.started {
				t.Fatalf("%d bytes were accepted", size)
			}
			continue
		}
		must(t, err)
		if m.check(t, got); !slices.ContainsFunc(got.calls, func(c call) bool { return c.reason == reasonCutShort }) {
			t.Fatalf("%d bytes of %d gave the gaps %v", size, len(file), got.only(stepGap))
		}
	}
}
