// Package stdtest checks witnesses of STD traces, for tests. It imports nothing of
// hardrace: it reads the text of both itself, and follows the definitions line by line.
package stdtest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type line struct {
	thread, op, operand string
	// after has the lines that come first in every order. saw is the write that a read saw, or 0.
	after []int
	saw   int
}

// Trace has a line at each number, from 1. Those that are no event have no op.
type Trace []line

var eventLine = regexp.MustCompile(`^T?([^|]+)\|(\w+)(?:\((.*)\))?\|`)

// Parse takes a tidy trace.
func Parse(text string) Trace {
	t, latest, writers := Trace{{}}, map[string][]int{}, map[string]int{}
	for row := range strings.Lines(text) {
		number, match := len(t), eventLine.FindStringSubmatch(row)
		if match == nil {
			t = append(t, line{})
			continue
		}
		l := line{thread: match[1], op: match[2], operand: match[3], after: latest[match[1]], saw: writers[match[3]]}
		latest[l.thread] = []int{number}
		switch l.op {
		case "w":
			writers[l.operand] = number
		case "fork":
			l.operand = strings.TrimPrefix(l.operand, "T")
			latest[l.operand] = slices.Concat(latest[l.operand], []int{number})
		case "join":
			l.operand = strings.TrimPrefix(l.operand, "T")
			l.after = slices.Concat(l.after, latest[l.operand])
		}
		t = append(t, l)
	}
	return t
}

// State is what some lines of a trace have left.
type State struct {
	trace   Trace
	done    []bool
	holders map[string][]string // a thread for each hold of each lock
	writers map[string]int
}

// Start is the state before any line.
func (t Trace) Start() *State {
	return &State{t, make([]bool, len(t)), map[string][]string{}, map[string]int{}}
}

// Clone returns a copy.
func (s *State) Clone() *State {
	return &State{s.trace, slices.Clone(s.done), maps.Clone(s.holders), maps.Clone(s.writers)}
}

// Key is the same for states with the same future.
func (s *State) Key() string { return fmt.Sprint(s.done, s.writers) }

// IsNext reports whether a line's thread has come to it, even if it would block there.
func (s *State) IsNext(number int) bool {
	if number < 1 || number >= len(s.trace) || s.done[number] || s.trace[number].op == "" {
		return false
	}
	l := s.trace[number]
	return !slices.ContainsFunc(l.after, func(earlier int) bool {
		e := s.trace[earlier]
		return !s.done[earlier] && (e.thread == l.thread || e.op == "fork" && e.operand == l.thread)
	})
}

// awaited is the thread that a next line waits for, or "".
func (s *State) awaited(number int) string {
	l := s.trace[number]
	if holders := s.holders[l.operand]; (l.op == "acq" || l.op == "req") && len(holders) > 0 && holders[0] != l.thread {
		return holders[0]
	}
	if slices.ContainsFunc(l.after, func(earlier int) bool { return !s.done[earlier] }) {
		return l.operand
	}
	return ""
}

// Perform changes nothing if it fails.
func (s *State) Perform(number int) error {
	if !s.IsNext(number) {
		return fmt.Errorf("line %d is not its thread's next", number)
	}
	switch l := s.trace[number]; {
	case l.op != "req" && s.awaited(number) != "":
		return fmt.Errorf("line %d waits for thread %s", number, s.awaited(number))
	case l.op == "r" && s.writers[l.operand] != l.saw:
		return fmt.Errorf("line %d sees line %d, not %d", number, s.writers[l.operand], l.saw)
	case l.op == "w":
		s.writers[l.operand] = number
	case l.op == "acq":
		s.holders[l.operand] = slices.Concat(s.holders[l.operand], []string{l.thread})
	case l.op == "rel":
		s.holders[l.operand] = s.holders[l.operand][1:]
	}
	s.done[number] = true
	return nil
}

// Races reports whether two lines are conflicting accesses that are both next.
func (s *State) Races(first, second int) bool {
	if !s.IsNext(first) || !s.IsNext(second) {
		return false
	}
	a, b := s.trace[first], s.trace[second]
	return a.thread != b.thread && a.operand == b.operand && slices.Contains([]string{"ww", "rw", "wr"}, a.op+b.op)
}

// IsDeadlocked reports whether some threads wait for each other in a cycle.
func (s *State) IsDeadlocked() bool {
	waits := map[string]string{}
	for number, l := range s.trace {
		if s.IsNext(number) {
			waits[l.thread] = s.awaited(number)
		}
	}
	for thread := range waits {
		for range waits {
			thread = waits[thread]
		}
		if thread != "" && waits[thread] != "" {
			return true
		}
	}
	return false
}

func (t Trace) run(order []int) (*State, error) {
	s := t.Start()
	for _, number := range order {
		if err := s.Perform(number); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// CheckRace returns the variable on which the last two lines of a feasible order race.
func (t Trace) CheckRace(order []int) (string, error) {
	last := len(order) - 1
	if last < 1 {
		return "", errors.New("a race takes two lines")
	}
	s, err := t.run(order[:last-1])
	if err != nil {
		return "", err
	}
	if !s.Races(order[last-1], order[last]) {
		return "", fmt.Errorf("lines %v do not race", order[last-1:])
	}
	return t[order[last]].operand, nil
}

// CheckDeadlock wants a feasible order that ends in a deadlock.
func (t Trace) CheckDeadlock(order []int) error {
	s, err := t.run(order)
	if err == nil && !s.IsDeadlocked() {
		return errors.New("no threads wait in a cycle")
	}
	return err
}

// OrderOf returns the numbers that the text of a witness file lists. Any that it cannot read is 0.
func OrderOf(witness string) (order []int) {
	for row := range strings.Lines(witness) {
		if words := strings.Fields(row); len(words) > 0 && words[0] == "lines" {
			for _, word := range words[1:] {
				ends := strings.Split(word, "-")
				first, _ := strconv.Atoi(ends[0])
				last, _ := strconv.Atoi(ends[len(ends)-1])
				for number := first; number <= max(first, last); number++ {
					order = append(order, number)
				}
			}
		}
	}
	return order
}
