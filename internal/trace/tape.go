package trace

// Tape is a piece of a trace, which saves its reader a call for each record.
type Tape struct {
	// Steps are in order. One with no site stands for the next Arg accesses.
	Steps    []Event
	Accesses []Access
}

// Player is a Sink that is quicker when given tapes.
type Player interface {
	// Play may not keep the tape's slices, unless it leaves others with some room in their place.
	Play(tape *Tape)
}

// NewTape returns an empty tape with room for so many accesses.
func NewTape(accesses int) Tape {
	return Tape{make([]Event, 0, accesses/2), make([]Access, 0, accesses)}
}

// Add needs room for a step.
func (t *Tape) Add(thread ThreadID, site *Site, addr, arg uint64) {
	t.Steps = t.Steps[:len(t.Steps)+1]
	step := &t.Steps[len(t.Steps)-1]
	step.Addr, step.Arg, step.Site, step.Thread = addr, arg, site, thread
}

// IsFull reports whether there is no room for a step.
func (t *Tape) IsFull() bool { return len(t.Steps) == cap(t.Steps) }

// Flush gives the tape to a sink, and empties it.
func (t *Tape) Flush(sink Sink) {
	if player, ok := sink.(Player); ok {
		player.Play(t)
	} else {
		accesses := t.Accesses
		for _, step := range t.Steps {
			if step.Site != nil {
				sink.Event(step)
			} else {
				sink.Accesses(step.Thread, accesses[:step.Arg])
				accesses = accesses[step.Arg:]
			}
		}
	}
	t.Steps, t.Accesses = t.Steps[:0], t.Accesses[:0]
}
