package decoder

import "hardrace/internal/trace"

// Records go to a consumer by way of the workspace's tape.

func (p *process) flush() {
	if len(p.tape.Steps) > 0 {
		if p.counts {
			p.countRecords()
		}
		p.tape.Flush(p.consumer)
	}
}

func (p *process) countRecords() {
	p.records += uint64(len(p.tape.Accesses))
	for i := range p.tape.Steps {
		if p.tape.Steps[i].Site != nil {
			p.records++
		}
	}
}

// makeRoom comes before a stretch.
func (p *process) makeRoom() {
	if tape := &p.tape; cap(tape.Accesses)-len(tape.Accesses) < wholeStretch || cap(tape.Steps)-len(tape.Steps) < 2 {
		p.flush()
	}
}

// deliver adds a step.
func (p *process) deliver(s *stream, site *trace.Site, addr, arg uint64) {
	tape := &p.tape
	if tape.Add(s.thread, site, addr, arg); tape.IsFull() {
		p.flush()
	}
}

// deliverAccesses delivers the plain accesses at the cursor, and reports whether
// it stopped for want of room.
func (p *process) deliverAccesses(s *stream) (more bool) {
	if s.gaps != p.gaps && !s.passedOver && s.isAtAccess() {
		p.enterWindow(s)
	}
	tape := &p.tape
	room := tape.Accesses[len(tape.Accesses):cap(tape.Accesses)]
	count := s.scanAccesses(room)
	if count > 0 {
		tape.Accesses = tape.Accesses[:len(tape.Accesses)+count]
		// A note does not end a batch: consumers look for a load and a store side by side.
		if last := len(tape.Steps) - 1; last >= 0 && tape.Steps[last].Site == nil && tape.Steps[last].Thread == s.thread {
			tape.Steps[last].Arg += uint64(count)
		} else {
			tape.Add(s.thread, nil, 0, uint64(count))
		}
	}
	if count == len(room) || tape.IsFull() {
		p.flush()
	}
	return count == len(room)
}

func (p *process) deliverAccess(s *stream, access trace.Access) {
	if s.gaps != p.gaps {
		p.enterWindow(s)
	}
	if len(p.tape.Accesses) == cap(p.tape.Accesses) {
		p.flush()
	}
	p.tape.Accesses = append(p.tape.Accesses, access)
	p.deliver(s, nil, 0, 1)
}
