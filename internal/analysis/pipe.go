package analysis

import (
	"sync"

	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

const (
	// A tape is long enough to pay for waking the other side.
	pipeTapeAccesses = 1 << 13
	pipeTapes        = 4
)

// pipe is a finder that works in a goroutine of its own, while more is decoded.
type pipe struct {
	finder      finder
	full, empty chan trace.Tape
	made        int // tapes
	playing     sync.WaitGroup
}

func newPipe(f finder) *pipe {
	p := &pipe{finder: f, full: make(chan trace.Tape, pipeTapes), empty: make(chan trace.Tape, pipeTapes+1)}
	go func() {
		for tape := range p.full {
			if tape.Flush(f); cap(tape.Accesses) >= pipeTapeAccesses {
				p.empty <- tape
			}
			p.playing.Done()
		}
	}()
	return p
}

func (p *pipe) Play(tape *trace.Tape) {
	p.playing.Add(1)
	p.full <- *tape
	if len(p.empty) == 0 && p.made < pipeTapes {
		p.made++
		*tape = trace.NewTape(pipeTapeAccesses)
	} else {
		*tape = <-p.empty
	}
}

// caughtUp returns the finder once it has played every tape.
func (p *pipe) caughtUp() finder {
	p.playing.Wait()
	return p.finder
}

func (p *pipe) Accesses(id trace.ThreadID, batch []trace.Access) { p.caughtUp().Accesses(id, batch) }
func (p *pipe) Event(event trace.Event)                          { p.caughtUp().Event(event) }
func (p *pipe) Module(module trace.Module)                       { p.caughtUp().Module(module) }
func (p *pipe) Findings() finding.Process                        { return p.caughtUp().Findings() }
func (p *pipe) ShareMemory(ways int)                             { p.caughtUp().ShareMemory(ways) }

func (p *pipe) Close() {
	close(p.full)
	p.caughtUp().Close()
}
