package predict

import (
	"slices"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// locationOf returns where the program made an access.
func locationOf(site *trace.Site) trace.Location {
	if site.Via != "" && site.Caller != nil {
		return site.Caller.Location
	}
	return site.Location
}

// suspectRace takes rivals that share no lock, and that the run ordered, but not firmly.
func (p *Predictor) suspectRace(first, second *visit, addr uint64) {
	t := second.segment.thread
	a, b := keyOf(locationOf(first.site)), keyOf(locationOf(second.site))
	s := p.suspects.of(suspectKey{race, min(a, b), max(a, b)})
	segments := [2]*segment{first.segment, second.segment}
	if s.latest == segments {
		return
	}
	s.latest = segments
	in := instance{isHandedOver: t.follows(first, handed), isBold: second.class&offered != 0}
	if !s.wants(&in) || p.isOpenMP(first.site) && p.isOpenMP(second.site) {
		return
	}
	in.goals = []goal{first.goal(), second.goal()}
	in.race = &finding.Race{Addr: addr, Accesses: [2]finding.Access{first.describe(), second.describe()}}
	if !p.isGlobal(addr) && !p.judgeBlock(&in, first.segment, second.segment) {
		return
	}
	s.add(in)
}

// judgeBlock reports whether an instance is possible, given that a thread must get a heap block's address from somewhere.
func (p *Predictor) judgeBlock(in *instance, first, second *segment) bool {
	b, ok := p.memory.blockAt(in.race.Addr)
	if !ok {
		return true
	}
	in.race.Block = &b.Block
	if b.Site.Kind != trace.Alloc {
		return true
	}
	bothKnow := func(s strength) bool {
		knows := func(by *segment) bool {
			return by.thread == b.owner.thread || by.knows[s].at(b.owner.thread.slot) > b.owner.at
		}
		return knows(first) && knows(second)
	}
	in.isPassedAround = !bothKnow(firm)
	in.isBold = in.isBold || !bothKnow(handed)
	isInitialisation := first.thread == b.owner.thread && first.releases == b.releases
	return !isInitialisation
}

func (v *visit) goal() goal { return goal{v.segment.thread, v.at, v.segment.step} }

func (v *visit) describe() finding.Access {
	return finding.Access{Site: v.site, Size: uint64(v.size), Thread: v.segment.thread.origin, Locks: v.segment.held.describe()}
}

// isOpenMP reports whether a site is in an OpenMP runtime, whose races with itself are its way to synchronise.
func (p *Predictor) isOpenMP(site *trace.Site) bool {
	at := locationOf(site)
	return slices.ContainsFunc(p.modules, func(m trace.Module) bool {
		return m.ID == at.Module && m.Manifest != nil && m.Manifest.IsOpenMP(at.Offset)
	})
}
