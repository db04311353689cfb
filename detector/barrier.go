package detector

// barrier works by rounds, so that a fast thread's arrival for the next round
// does not order it before a slow thread that is leaving this one.
type barrier struct {
	parties uint64        // 0 until known
	open    *barrierRound // the round that arrivals join
	// Once a round has had the wrong number of arrivals, nobody can say who met
	// whom. From then on that round stays open, and starts from everArrived.
	irregular   bool
	everArrived vectorClock
	// Arrivals can be counted only in the window that made the barrier.
	window    window
	uncounted bool
	isDropped bool // by a straggler, and so perhaps while in use
}

// barrierRound outlives its barrier, which the first to leave may destroy.
type barrierRound struct {
	barrier  *barrier
	arrivals uint64
	clock    vectorClock
}

func (d *Detector) arrive(t *thread, o *syncObject) {
	if o.barrier == nil {
		o.barrier = &barrier{uncounted: d.windows.partial}
	}
	b := o.barrier
	if b.window != t.window {
		b.uncounted = true
	}
	if b.open == nil {
		b.open = &barrierRound{barrier: b}
	}
	t.round = b.open
	t.round.arrivals++
	t.tell(&t.round.clock)
	t.tell(&b.everArrived)
	t.tell(&d.windows.arrivals)
	d.tick(t)
}

func (d *Detector) leave(t *thread, addr uint64) {
	round := t.round
	if round == nil && d.windows.partial { // and the first to leave may have destroyed it
		t.learn(&d.windows.arrivals)
		return
	}
	if round == nil {
		if b := d.shadow.object(addr).barrier; b != nil {
			t.learn(&b.everArrived)
		}
		return
	}
	t.round = nil
	if round.barrier.isDropped {
		t.learn(&d.windows.arrivals)
		return
	}
	if round.barrier.uncounted {
		t.learn(&round.barrier.everArrived)
		return
	}
	if b := round.barrier; b.open == round && !b.irregular {
		if b.parties == 0 {
			b.parties = round.arrivals
		}
		if b.irregular = round.arrivals != b.parties; b.irregular {
			round.clock.join(&b.everArrived)
		} else {
			b.open = nil
		}
	}
	t.learn(&round.clock)
}
