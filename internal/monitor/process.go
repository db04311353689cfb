package monitor

import (
	"slices"
	"time"

	"hardrace/decoder"
	"hardrace/detector"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// LeastMemory is what each process's detector may use, however many there are.
const LeastMemory = 16 << 20

type finder interface {
	trace.Sink
	trace.Player
	Findings() finding.Process
	Revision() int
	Account() finding.Account
	MemoryUsed() int
	LimitMemory(bytes int)
	Close()
}

// process is a decoder.Consumer that can be asked before its trace ends.
type process struct {
	finder // nil once it has

	opened        time.Time
	final         finding.Process
	finalRevision int
	charged       finding.Account
}

func newProcess(lockset bool) *process {
	if lockset {
		return &process{finder: detector.NewHybrid(), opened: time.Now()}
	}
	return &process{finder: detector.New(), opened: time.Now()}
}

func (p *process) Finish(outcome decoder.Outcome) {
	p.final, p.finalRevision = p.Findings(), p.Revision()+1
	p.final.PID, p.final.Losses = outcome.PID, append(p.final.Losses, outcome.Losses...)
	p.final.Host, p.final.First, p.final.Last = outcome.Host, outcome.First, outcome.Last
	p.Close()
	p.finder = nil
}

func (p *process) findings() finding.Process {
	if p.finder == nil {
		return p.final
	}
	found := p.Findings()
	found.First, found.Last = p.opened, time.Now()
	return found
}

func (p *process) revision() int {
	if p.finder == nil {
		return p.finalRevision
	}
	return p.Revision()
}

// newCosts returns what the account has gained since the last call.
func (p *process) newCosts() (gain finding.Account) {
	account := p.final.Account
	if p.finder != nil {
		account = p.Account()
	}
	for i := range gain {
		gain[i] = account[i] - p.charged[i]
	}
	p.charged = account
	return gain
}

// shareMemory makes the largest detectors give way when all together need more than total.
func shareMemory(traces map[string]*followed, total int) {
	var (
		finders []finder
		needs   []int
	)
	for _, t := range traces {
		for _, p := range t.processes {
			if p.finder != nil {
				finders, needs = append(finders, p.finder), append(needs, p.MemoryUsed())
			}
		}
	}
	limit := max(commonLimit(needs, total), LeastMemory)
	for _, f := range finders {
		f.LimitMemory(limit)
	}
}

// commonLimit is the highest limit under which the needs fit in total, even if
// the greatest grows to that limit. It sorts them.
func commonLimit(needs []int, total int) int {
	slices.Sort(needs)
	for len(needs) > 1 && needs[0] <= total/len(needs) {
		total, needs = total-needs[0], needs[1:]
	}
	return total / max(len(needs), 1)
}
