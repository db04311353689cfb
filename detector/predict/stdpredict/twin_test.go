package stdpredict

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"hardrace/decoder/std"
	"hardrace/detector/predict/stdpredict/stdtest"
)

// randomTrace has a location of its own for each line.
func randomTrace(random *rand.Rand) string {
	var text strings.Builder
	owners, depths, joined := [3]int{}, [3]int{}, [3]bool{}
	for lines, thread, accesses := 0, 0, 1+random.IntN(6); lines < 20; {
		if random.IntN(5) == 0 || joined[thread] {
			thread = random.IntN(3)
		}
		var op string
		switch n, choice := random.IntN(3), random.IntN(10+accesses); {
		case joined[thread]:
			continue
		case choice < 3 && (depths[n] == 0 || owners[n] == thread && choice == 0):
			op, owners[n], depths[n] = fmt.Sprintf("acq(m%d)", n), thread, depths[n]+1
		case choice < 9 && choice >= 3 && depths[n] > 0 && owners[n] == thread:
			op, depths[n] = fmt.Sprintf("rel(m%d)", n), depths[n]-1
		case choice == 9 && n != thread && !joined[n] && random.IntN(2) == 0:
			op = fmt.Sprintf("fork(%d)", n)
		case choice == 9 && n != thread && lines > 10:
			op, joined[n] = fmt.Sprintf("join(T%d)", n), true
		case choice > 9:
			op = fmt.Sprintf("%c(x%d)", "rw"[random.IntN(2)], n%2)
		default:
			continue
		}
		lines++
		fmt.Fprintf(&text, "T%d|%s|%d\n", thread, op, lines)
	}
	return text.String()
}

// tryEveryOrder returns the later lines of all races.
func tryEveryOrder(trace stdtest.Trace) (racy map[int]bool, deadlocks bool) {
	racy, seen := map[int]bool{}, map[string]bool{}
	var visit func(s *stdtest.State)
	visit = func(s *stdtest.State) {
		if key := s.Key(); !seen[key] {
			seen[key], deadlocks = true, deadlocks || s.IsDeadlocked()
			for later := range trace {
				if !s.IsNext(later) {
					continue
				}
				for earlier := range later {
					if s.Races(earlier, later) {
						racy[later] = true
					}
				}
				if next := s.Clone(); next.Perform(later) == nil {
					visit(next)
				}
			}
		}
	}
	visit(trace.Start())
	return racy, deadlocks
}

func parse(t testing.TB, text string) *std.Trace {
	trace, err := std.Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

// checked returns the later lines of the races.
func checked(t *testing.T, text string, result Result) map[int]bool {
	trace, racy := stdtest.Parse(text), map[int]bool{}
	for _, w := range result.Races {
		lines := w.Lines()
		if _, err := trace.CheckRace(lines); err != nil {
			t.Fatalf("%s: %v: %v\n%s", w.Description, lines, err, text)
		}
		racy[lines[len(lines)-1]] = true
	}
	for _, w := range result.Deadlocks {
		if err := trace.CheckDeadlock(w.Lines()); err != nil {
			t.Fatalf("%s: %v: %v\n%s", w.Description, w.Lines(), err, text)
		}
	}
	return racy
}

func TestPredictAgreesWithTryingEveryOrder(t *testing.T) {
	races, deadlocks := 0, 0
	for seed := range uint64(1000) {
		text := randomTrace(rand.New(rand.NewPCG(seed, 1)))
		result := Predict(parse(t, text))
		want, canDeadlock := tryEveryOrder(stdtest.Parse(text))
		if got := checked(t, text, result); !maps.Equal(got, want) || canDeadlock != (len(result.Deadlocks) > 0) || result.Limits != nil {
			t.Fatalf("seed %d: racy lines %v, want %v; %d deadlocks, want %v; limits %v\n%s", seed, got, want, len(result.Deadlocks), canDeadlock, result.Limits, text)
		}
		races, deadlocks = races+len(want), deadlocks+len(result.Deadlocks)
	}
	if races < 500 || deadlocks < 20 {
		t.Errorf("the cases are one-sided: %d races, %d deadlocks", races, deadlocks)
	}
}

func TestRacyEventsAgreeWithTheClosureOfHappensBefore(t *testing.T) {
	for seed := range uint64(1000) {
		text := randomTrace(rand.New(rand.NewPCG(seed, 2)))
		trace := parse(t, text)
		var want []uint64
		before := make([]uint64, len(trace.Events))
		for i, b := range trace.Events {
			for j, a := range trace.Events[:i] {
				if a.Thread == b.Thread || a.Op == std.Fork && a.Operand == b.Thread || b.Op == std.Join && b.Operand == a.Thread ||
					a.Operand == b.Operand && (a.Op == std.Release && b.Op == std.Acquire || a.Op == std.Fork && b.Op == std.Join) {
					before[i] |= before[j] | 1<<j
				}
			}
			if slices.ContainsFunc(trace.Events[:i], func(a std.Event) bool {
				ops := []std.Op{min(a.Op, b.Op), max(a.Op, b.Op)}
				return before[i]>>(a.Line-1)&1 == 0 && a.Operand == b.Operand && ops[0] >= std.Read && ops[1] == std.Write
			}) {
				want = append(want, uint64(b.Location))
			}
		}
		var got []uint64
		count, races := RacyEvents(trace)
		for _, race := range races {
			got = append(got, race.Accesses[1].Site.Offset)
		}
		if count != len(want) || !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d racy events at %v, want %v\n%s", seed, count, got, want, text)
		}
	}
}
