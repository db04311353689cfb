package predict

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"hardrace/detector"
	"hardrace/internal/trace"
	"hardrace/internal/witness"
)

var seeds = flag.Int("seeds", 400, "how many programs are compared with the twin")

const workers = 3

// instruction is one of a generated program. Its number makes its site its own.
type instruction struct {
	verb, object string
	number       int
	isGuarded    bool
}

func (in instruction) String() string {
	return fmt.Sprintf("%s %s %d", in.verb, in.object, in.number)
}

func (in instruction) isAccess() bool { return in.verb == "read" || in.verb == "write" }

type program [workers][]instruction

// generate gives each variable two accesses, so that none hides another, and a flag that only its lock guards.
func generate(r *rand.Rand) (p program) {
	spare := []string{"u", "u", "v", "v", "w", "w", "x", "x"}
	r.Shuffle(len(spare), func(i, j int) { spare[i], spare[j] = spare[j], spare[i] })
	for t := range p {
		var held []string
		emit := func(verb, object string) { p[t] = append(p[t], instruction{verb, object, len(p[t]), len(held) > 0}) }
		access := func(object string) { emit([]string{"read", "write"}[r.IntN(2)], object) }
		for length := 4 + r.IntN(5); len(p[t]) < length || len(held) > 0; {
			switch lock, choice := []string{"a", "b", "c"}[r.IntN(3)], r.IntN(8); {
			case choice < 3 && len(p[t]) < length && !slices.Contains(held, lock):
				emit([]string{"lock", "lock", "lock", "rdlock"}[r.IntN(4)], lock)
				if held = append(held, lock); p[t][len(p[t])-1].verb == "lock" && r.IntN(3) == 0 {
					access("flag" + lock)
				}
			case choice < 5 && len(spare) > 0:
				access(spare[0])
				spare = spare[1:]
			case len(held) > 0:
				i := r.IntN(len(held))
				emit("unlock", held[i])
				held = slices.Delete(held, i, i+1)
			}
		}
	}
	return p
}

// state says how many instructions each thread has done.
type state [workers]int

func (p *program) holds(s state, t int, lock string) (verb string) {
	for _, in := range p[t][:s[t]] {
		if in.object == lock {
			verb = strings.TrimSuffix(in.verb, "unlock")
		}
	}
	return verb
}

func (p *program) blocks(s state, holder, waiter int) bool {
	if holder == waiter || s[waiter] == len(p[waiter]) {
		return false
	}
	next := p[waiter][s[waiter]]
	held := p.holds(s, holder, next.object)
	return next.verb == "lock" && (held == "lock" || held == "rdlock") || next.verb == "rdlock" && held == "lock"
}

func (p *program) canRun(s state, t int) bool {
	return s[t] < len(p[t]) && !p.blocks(s, 0, t) && !p.blocks(s, 1, t) && !p.blocks(s, 2, t)
}

func (p *program) nameOf(s state, t int) string { return fmt.Sprintf("%d %v", t+1, p[t][s[t]]) }

// faults names the races and the cycles of waits in a state.
func (p *program) faults(s state) (found []string) {
	for t := range workers {
		for u := t + 1; u < workers; u++ {
			if s[t] == len(p[t]) || s[u] == len(p[u]) {
				continue
			}
			a, b := p[t][s[t]], p[u][s[u]]
			if a.isAccess() && a.object == b.object && (a.verb == "write" || b.verb == "write") || p.blocks(s, t, u) && p.blocks(s, u, t) {
				found = append(found, p.nameOf(s, t)+" & "+p.nameOf(s, u))
			}
		}
	}
	if p.blocks(s, 0, 1) && p.blocks(s, 1, 2) && p.blocks(s, 2, 0) || p.blocks(s, 1, 0) && p.blocks(s, 2, 1) && p.blocks(s, 0, 2) {
		found = append(found, p.nameOf(s, 0)+" & "+p.nameOf(s, 1)+" & "+p.nameOf(s, 2))
	}
	return found
}

// run plays one random order, and says which write each guarded read saw, and the state after each instruction.
// It fails if that order deadlocks.
func (p *program) run(r *rand.Rand, sinks ...*script) (saw map[string]string, after map[string]state, ok bool) {
	var s state
	saw, written := map[string]string{}, map[string]string{}
	after = map[string]state{}
	for t := 0; p.canRun(s, 0) || p.canRun(s, 1) || p.canRun(s, 2); {
		if !p.canRun(s, t) || r.IntN(8) == 0 {
			t = r.IntN(workers)
			continue
		}
		in := p[t][s[t]]
		if in.isGuarded && in.verb == "write" {
			written[in.object] = p.nameOf(s, t)
		} else if in.isGuarded && in.verb == "read" {
			saw[p.nameOf(s, t)] = written[in.object]
		}
		for _, sink := range sinks {
			sink.do(trace.ThreadID(t+1), in.String())
		}
		name := p.nameOf(s, t)
		s[t]++
		after[name] = s
	}
	return saw, after, s == state{len(p[0]), len(p[1]), len(p[2])}
}

// explore is the twin: it tries every order in which the reads in saw see the same writes.
func (p *program) explore(saw map[string]string) map[string]bool {
	found, visited := map[string]bool{}, map[string]bool{}
	var visit func(s state, written map[string]string)
	visit = func(s state, written map[string]string) {
		key := fmt.Sprint(s, written)
		if visited[key] {
			return
		}
		visited[key] = true
		for _, fault := range p.faults(s) {
			found[fault] = true
		}
		for t := range workers {
			if !p.canRun(s, t) {
				continue
			}
			in, next, nowWritten := p[t][s[t]], s, written
			if write, ok := saw[p.nameOf(s, t)]; ok && write != written[in.object] {
				continue
			}
			if in.isGuarded && in.verb == "write" && saw != nil {
				nowWritten = maps.Clone(written)
				nowWritten[in.object] = p.nameOf(s, t)
			}
			next[t]++
			visit(next, nowWritten)
		}
	}
	visit(state{}, map[string]string{})
	return found
}

// reaches plays an order as the scheduler would, and reports whether both sides of a fault are then between their steps.
func (p *program) reaches(order witness.Order, names map[trace.Location]string, after map[string]state, sites []string) bool {
	var s state
	if order.Start != nil {
		s = after[names[trace.Location{Module: 1, Offset: order.Start.Offset}]]
	}
	for _, turn := range order.Turns {
		name := names[trace.Location{Module: 1, Offset: turn.Offset}]
		for t, isThere := int(name[0]-'1'), name[0] == '0'; !isThere; s[t]++ {
			if !p.canRun(s, t) {
				return false
			}
			isThere = p.nameOf(s, t) == name
		}
	}
	return !slices.ContainsFunc(sites, func(site string) bool {
		t := int(site[0] - '1')
		for s[t] < len(p[t]) && p.nameOf(s, t) != site && p[t][s[t]].isAccess() {
			s[t]++
		}
		return s[t] == len(p[t]) || p.nameOf(s, t) != site
	})
}

func TestAgreesWithTwin(t *testing.T) {
	tally := map[string]int{}
	for seed := range uint64(*seeds) {
		r := rand.New(rand.NewPCG(seed, 0))
		p, predictor, plain := generate(r), New(), detector.New()
		predicted, detected := newScript(predictor), newScript(plain)
		predicted.play("0: spawn 1, spawn 2, spawn 3")
		detected.play("0: spawn 1, spawn 2, spawn 3")
		saw, after, ok := p.run(r, predicted, detected)
		races := plain.Findings().Races
		if plain.Close(); !ok {
			continue
		}
		keepingReads, atAll := p.explore(saw), p.explore(nil)
		for _, race := range races {
			name := strings.Join(detected.sitesOf(Candidate{Race: &race}), " & ")
			delete(keepingReads, name)
			delete(atAll, name)
		}
		for _, c := range predictor.Predict().Candidates {
			sites := predicted.sitesOf(c)
			name := strings.Join(sites, " & ")
			tally[fmt.Sprint("race ", c.Race != nil, ", bold ", c.Bold)]++
			if !atAll[name] || c.Bold == keepingReads[name] {
				t.Fatalf("seed %d: %s is bold: %v, but possible: %v, and keeping reads: %v\n%v", seed, name, c.Bold, atAll[name], keepingReads[name], p)
			}
			if order := c.Orders[0]; !p.reaches(order, predicted.names, after, sites) {
				t.Fatalf("seed %d: %+v does not reach %s\n%v", seed, order, name, p)
			}
			delete(atAll, name)
		}
		if len(atAll) > 0 {
			t.Fatalf("seed %d: missed %v\n%v", seed, atAll, p)
		}
	}
	if len(tally) < 4 {
		t.Errorf("the programs lack some sort of candidate: %v", tally)
	}
	t.Log(tally)
}
