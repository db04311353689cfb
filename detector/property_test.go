package detector

import (
	"flag"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

var seeds = flag.Uint64("seeds", 600, "how many generated programs to compare with the twin")

// comparison gives each record to the detector and its twin. Until a byte has
// raced once, they must agree on whether it does.
type comparison struct {
	*testing.T
	seed     uint64
	detector *Detector
	twin     *twin
	seen     map[uint64]bool // by the detector, in this step
	raced    map[uint64]bool
	checked  int // races
	// firstRaces and cleanSteps show that the programs test both answers.
	firstRaces, cleanSteps int
}

func newComparison(t *testing.T, seed uint64) *comparison {
	c := &comparison{T: t, seed: seed, detector: New(), twin: newTwin(), seen: map[uint64]bool{}, raced: map[uint64]bool{}}
	c.detector.races.observe = func(addr, size uint64) {
		for at := addr; at < addr+size; at++ {
			c.seen[at] = true
		}
	}
	return c
}

func (c *comparison) Accesses(id trace.ThreadID, batch []trace.Access) {
	c.detector.Accesses(id, batch)
	for _, a := range batch {
		c.twin.access(id, a)
	}
	if len(c.twin.may) == 0 {
		c.cleanSteps++
	}
	c.compare()
}

func (c *comparison) Event(e trace.Event) {
	c.detector.Event(e)
	c.twin.event(e)
	c.compare()
	for at, end := erasedBy(e); at < end; at++ {
		delete(c.raced, at)
	}
}

func (c *comparison) compare() {
	for at := range c.twin.must {
		if !c.seen[at] && !c.raced[at] {
			c.Fatalf("seed %d: missed the first race on %#x", c.seed, at)
		}
	}
	for at := range c.seen {
		if !c.twin.may[at] {
			c.Fatalf("seed %d: false race on %#x", c.seed, at)
		}
		if !c.raced[at] {
			c.firstRaces++
		}
		c.raced[at] = true
	}
	for ; c.checked < len(c.detector.races.found); c.checked++ {
		if race := c.detector.races.found[c.checked]; !c.twinHas(race) {
			c.Fatalf("seed %d: no such pair of accesses raced: %+v", c.seed, race)
		}
	}
	c.seen, c.twin.must, c.twin.may = map[uint64]bool{}, map[uint64]bool{}, map[uint64]bool{}
	c.twin.pairs = map[[2]*twinAccess]bool{}
}

func (c *comparison) twinHas(race finding.Race) bool {
	same := func(got finding.Access, want *twinAccess) bool {
		return got.Site == want.site && got.Thread.ID == want.thread && got.Size == want.size &&
			slices.EqualFunc(got.Locks, want.held, func(l finding.Lock, h twinHold) bool { return twinHold{l.Addr, l.Shared} == h })
	}
	for pair := range c.twin.pairs {
		if same(race.Accesses[0], pair[0]) && same(race.Accesses[1], pair[1]) {
			return true
		}
	}
	return false
}

func TestAgreesWithPlainVectorClocks(t *testing.T) {
	var firstRaces, cleanSteps int
	for seed := range *seeds {
		c := newComparison(t, seed)
		p := &program{Rand: rand.New(rand.NewPCG(seed, 0)), sink: c}
		p.start()
		collectEvery := pick(p, 5, 60, 1000)
		for range 300 {
			p.step()
			if p.one(collectEvery) {
				c.detector.collect()
			}
		}
		firstRaces, cleanSteps = firstRaces+c.firstRaces, cleanSteps+c.cleanSteps
	}
	t.Logf("%d bytes raced; %d batches had no race", firstRaces, cleanSteps)
	if least := 10 * int(*seeds); firstRaces < least || cleanSteps < least {
		t.Error("the programs are too one-sided to test much")
	}
}

// recorder puts all records on one tape.
type recorder struct {
	trace.Sink
	trace.Tape
}

func (r *recorder) Event(e trace.Event) { r.Steps = append(r.Steps, e) }

func (r *recorder) Accesses(id trace.ThreadID, batch []trace.Access) {
	r.Tape.Accesses = append(r.Tape.Accesses, batch...)
	r.Event(trace.Event{Thread: id, Arg: uint64(len(batch))})
}

func TestLookingAheadChangesNothing(t *testing.T) {
	for seed := range uint64(30) {
		var found [2][]finding.Race
		var shared sites
		for i, on := range []bool{false, true} {
			d := New()
			d.lookahead.on, d.lookahead.untilTrial = on, math.MaxInt
			p := &program{Rand: rand.New(rand.NewPCG(seed, 0)), sink: d, sites: shared}
			tape := &recorder{Sink: d}
			if on {
				p.sink = tape
			}
			p.start()
			for range 1000 {
				p.step()
			}
			tape.Flush(d)
			found[i], shared = d.Findings().Races, p.sites
		}
		if !reflect.DeepEqual(found[0], found[1]) {
			t.Errorf("seed %d: found %d races, and %d when looking ahead", seed, len(found[0]), len(found[1]))
		}
	}
}
