package replay

import (
	"strconv"

	"hardrace/detector"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

// longestSegment bounds the accesses that are kept for a thread.
const longestSegment = 1 << 20

// moment names one execution of an access, in terms that hold in another run.
type moment struct {
	finding.Access
	addr  uint64
	block *finding.Block
	// after is its thread's last step before it, which was the times-th of its sort.
	after stepSort
	times int
	// earlier counts the thread's accesses since then that would be taken for it.
	earlier int
}

type stepSort struct {
	kind   trace.Kind
	offset uint64
}

// segment is what a thread has done since its last step.
type segment struct {
	steps    map[stepSort]int
	last     stepSort
	accesses []trace.Access
}

// locator is a trace.Sink that notes the moment of the second access of each race.
type locator struct {
	detector *detector.Detector
	threads  map[trace.ThreadID]*segment
	revision int
	moments  map[[2]*trace.Site]moment
}

func newLocator() trace.Sink {
	return &locator{detector: detector.New(), threads: map[trace.ThreadID]*segment{}, moments: map[[2]*trace.Site]moment{}}
}

func (l *locator) Module(module trace.Module) { l.detector.Module(module) }

func (l *locator) segmentOf(thread trace.ThreadID) *segment {
	if l.threads[thread] == nil {
		l.threads[thread] = &segment{steps: map[stepSort]int{}}
	}
	return l.threads[thread]
}

func (l *locator) Accesses(thread trace.ThreadID, batch []trace.Access) {
	l.detector.Accesses(thread, batch)
	l.add(l.segmentOf(thread), batch...)
}

func (l *locator) Event(e trace.Event) {
	l.detector.Event(e)
	s := l.segmentOf(e.Thread)
	if e.Site.Kind.IsAccess() || e.Site.Kind == trace.AtomicBegin || e.Site.Kind == trace.Free {
		l.add(s, trace.Access{Addr: e.Addr, Size: uint64(e.Site.Size), Site: e.Site})
	} else if l.add(s); witness.IsStep(e.Site) {
		s.last, s.accesses = stepSort{kind: e.Site.Kind}, s.accesses[:0]
		if e.Site.Caller != nil {
			s.last.offset = e.Site.Caller.Offset
		}
		s.steps[s.last]++
	}
}

// add takes accesses that the detector has just had.
func (l *locator) add(s *segment, batch ...trace.Access) {
	if l.detector.Revision() != l.revision {
		l.revision = l.detector.Revision()
		for _, race := range l.detector.Findings().Races {
			if _, isOld := l.moments[sitesOf(race)]; !isOld {
				l.moments[sitesOf(race)] = l.momentOf(race)
			}
		}
	}
	if len(s.accesses) < longestSegment {
		s.accesses = append(s.accesses, batch...)
	}
}

func sitesOf(race finding.Race) [2]*trace.Site {
	return [2]*trace.Site{race.Accesses[0].Site, race.Accesses[1].Site}
}

// instructionOf is the access itself, or the call of the library function that made it.
func instructionOf(site *trace.Site) trace.Location {
	if site.Via != "" && site.Caller != nil {
		return site.Caller.Location
	}
	return site.Location
}

func (l *locator) momentOf(race finding.Race) moment {
	s := l.segmentOf(race.Accesses[1].Thread.ID)
	m := moment{Access: race.Accesses[1], addr: race.Addr, block: race.Block, after: s.last, times: s.steps[s.last]}
	for _, a := range s.accesses {
		// Nothing shows which addresses a call is about to touch.
		if instructionOf(a.Site) == instructionOf(m.Site) && a.Site.Kind == m.Site.Kind && (m.Site.Via != "" || m.addr-a.Addr < a.Size) {
			m.earlier++
		}
	}
	return m
}

// finish returns the races, each with the index of its moment in place of a witness.
func (l *locator) finish() (races []finding.Race, moments []moment) {
	races = l.detector.Findings().Races
	l.detector.Close()
	for i := range races {
		races[i].Witness, moments = strconv.Itoa(i), append(moments, l.moments[sitesOf(races[i])])
	}
	return races, moments
}
