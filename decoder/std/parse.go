package std

import (
	"bytes"
	"fmt"

	"hardrace/internal/finding"
)

var ops = map[string]Op{
	"r": Read, "read": Read, "w": Write, "write": Write, "acq": Acquire, "acquire": Acquire, "rel": Release, "release": Release,
	"req": Request, "request": Request, "fork": Fork, "join": Join,
	"begin": Other, "end": Other, "branch": Other, "enter": Other, "exit": Other, "dummy": Other,
}

// table numbers names in the order of their first use.
type table struct {
	numbers map[string]int32
	names   []string
}

func (t *table) number(name []byte) int32 {
	number, isKnown := t.numbers[string(name)]
	if !isKnown {
		number, t.names = int32(len(t.names)), append(t.names, string(name))
		t.numbers[t.names[number]] = number
	}
	return number
}

type parser struct {
	events                               []Event
	threads, variables, locks, locations table
	depths                               map[[2]int32]int // of each thread's hold of each lock
}

func newParser() *parser {
	p := &parser{depths: map[[2]int32]int{}}
	for _, t := range []*table{&p.threads, &p.variables, &p.locks, &p.locations} {
		t.numbers = map[string]int32{}
	}
	return p
}

func (p *parser) trace() *Trace {
	names := finding.Names{Threads: p.threads.names, Variables: p.variables.names, Locks: p.locks.names, Locations: p.locations.names}
	return &Trace{p.events, names}
}

type fields struct{ thread, op, operand, location []byte }

// split lets an operand hold brackets and bars, and a location anything at all.
func split(line []byte) (f fields, ok bool) {
	thread, rest, _ := bytes.Cut(line, []byte("|"))
	if f.thread = bytes.TrimSpace(thread); len(f.thread) == 0 || len(rest) == 0 {
		return f, false
	}
	end := bytes.IndexAny(rest, "(|")
	if end < 0 {
		end = len(rest)
	}
	f.op, rest = bytes.TrimSpace(rest[:end]), rest[end:]
	if !bytes.HasPrefix(rest, []byte("(")) {
		f.location = bytes.TrimSpace(bytes.TrimPrefix(rest, []byte("|")))
		return f, true
	}
	for i, c := range rest {
		if c != ')' {
			continue
		}
		if after, hasBar := bytes.CutPrefix(bytes.TrimSpace(rest[i+1:]), []byte("|")); hasBar || len(after) == 0 {
			f.operand, f.location = bytes.TrimSpace(rest[1:i]), bytes.TrimSpace(after)
			return f, true
		}
	}
	return f, false
}

func (p *parser) add(line []byte, number int) error {
	// Files that were joined together may each bring a byte order mark.
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 || line[0] == '#' {
		return nil
	}
	f, ok := split(line)
	if !ok {
		return fmt.Errorf("%.60q is not an STD event; write thread|op(operand)|location", line)
	}
	op, ok := ops[string(bytes.ToLower(f.op))]
	switch {
	case !ok:
		return fmt.Errorf("unknown operation %.30q; use r, w, acq, rel, fork or join", f.op)
	case op != Other && len(f.operand) == 0:
		return fmt.Errorf("%s has no operand; write %[1]s(NAME)", f.op)
	case len(f.location) == 0:
		f.location = fmt.Appendf(nil, "line %d", number)
	}
	e := Event{Line: int32(number), Thread: p.thread(f.thread), Location: p.locations.number(f.location), Op: op}
	if p.threads.names[e.Thread] != string(f.thread) {
		p.threads.names[e.Thread] = string(f.thread)
	}
	switch op {
	case Read, Write:
		e.Operand = p.variables.number(f.operand)
	case Request, Acquire, Release:
		if e.Operand = p.locks.number(f.operand); p.isInner(e) {
			e.Op = Other
		}
	case Fork, Join:
		e.Operand = p.thread(f.operand)
	}
	if len(p.threads.names) > MaxThreads {
		return fmt.Errorf("more threads than the limit of %d; analyse the start of the trace", MaxThreads)
	}
	p.events = append(p.events, e)
	return nil
}

// thread takes T122 and 122 for the same.
func (p *parser) thread(name []byte) int32 {
	key := name
	if len(name) > 1 && (name[0] == 'T' || name[0] == 't') && len(bytes.Trim(name[1:], "0123456789")) == 0 {
		key = name[1:]
	}
	known := len(p.threads.names)
	number := p.threads.number(key)
	if int(number) == known {
		p.threads.names[number] = string(name)
	}
	return number
}

func (p *parser) isInner(e Event) bool {
	hold := [2]int32{e.Thread, e.Operand}
	depth := p.depths[hold]
	switch {
	case e.Op == Acquire:
		p.depths[hold]++
	case e.Op == Release && depth > 1:
		p.depths[hold]--
	case e.Op == Release:
		delete(p.depths, hold)
		return false
	}
	return depth > 0
}
