package detector

import (
	"testing"

	"hardrace/internal/trace"
)

func TestOnlyCertainCyclesAreDeadlocks(t *testing.T) {
	const a, b, cond = 0x100, 0x200, 0x300
	invert := func(s *script) {
		s.do(1, trace.Lock, a, 0)
		s.do(2, trace.Lock, b, 0)
		s.do(1, trace.Blocks, b, uint64(trace.Lock))
		s.do(2, trace.Blocks, a, uint64(trace.Lock))
	}
	for name, c := range map[string]struct {
		play             func(*script)
		waits, deadlocks int
	}{
		"inversion":         {invert, 2, 1},
		"a handler runs":    {func(s *script) { invert(s); s.touch(1, trace.Write, 0x1000, 4) }, 2, 1},
		"the wait fails":    {func(s *script) { invert(s); s.do(1, trace.Blocks, b, 0) }, 1, 0},
		"a third unlocks":   {func(s *script) { invert(s); s.do(0, trace.Unlock, a, 0) }, 2, 0},
		"a lock is renewed": {func(s *script) { invert(s); s.do(0, trace.Forget, a, 0) }, 2, 0},
		"after a gap":       {func(s *script) { invert(s); s.do(0, trace.Resume, 0, 1) }, 0, 0},
		"used as a semaphore": {func(s *script) {
			s.do(1, trace.Lock, a, 0)
			s.do(2, trace.Unlock, a, 0)
			invert(s)
		}, 2, 0},
		"relock":  {func(s *script) { s.do(1, trace.Lock, a, 0); s.do(1, trace.Blocks, a, uint64(trace.Lock)) }, 1, 0},
		"upgrade": {func(s *script) { s.do(1, trace.ReadLock, a, 0); s.do(1, trace.Blocks, a, uint64(trace.Lock)) }, 1, 1},
		"upgrade after another has unlocked": {func(s *script) {
			s.do(1, trace.ReadLock, a, 0)
			s.do(2, trace.Unlock, a, 0)
			s.do(1, trace.Blocks, a, uint64(trace.Lock))
		}, 1, 0},
		"condition":       {func(s *script) { s.do(1, trace.CondWait, cond, 0); s.do(1, trace.Unlock, a, 0) }, 1, 0},
		"timed condition": {func(s *script) { s.do(1, trace.CondWait, cond, 1); s.do(1, trace.Unlock, a, 0) }, 0, 0},
	} {
		s := newScript(2)
		c.play(s)
		if found := s.Findings(); len(found.Waits) != c.waits || len(found.Deadlocks) != c.deadlocks {
			t.Errorf("%s: waits %+v, deadlocks %+v", name, found.Waits, found.Deadlocks)
		}
	}
}
