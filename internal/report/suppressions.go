package report

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const maxSuppressionBytes = 4 << 20

// scope is the part of a race that a rule looks at.
type scope int

const (
	anywhere scope = iota
	topFrame
	callingModule
	inDeadlock
	noRace
)

// ruleTypes are ThreadSanitizer's. Those for other kinds of finding are
// accepted so that one file can serve both tools.
var ruleTypes = map[string]scope{
	"race": anywhere, "race_top": topFrame, "called_from_lib": callingModule,
	"mutex": noRace, "thread": noRace, "signal": noRace, "deadlock": inDeadlock,
}

var (
	// A # within a word is part of a name, as in {lambda()#1}.
	comment      = regexp.MustCompile(`(^|[\s\pZ])#.*`)
	raceID       = regexp.MustCompile(`^(?i)[0-9a-f]{16}$`)
	moduleOffset = regexp.MustCompile(`^([^:]+)\+(?i:0x([0-9a-f]{1,16})|([0-9]{1,19}))$`)
)

// Suppressions are rules that set races aside. The zero value has none.
type Suppressions struct {
	rules []rule
	ids   map[string]*Rule
	// matches remembers the first rule for each name, since stacks repeat few names.
	matches map[subject]*Rule
}

type rule struct {
	Rule
	scope   scope
	pattern pattern
	at      instruction // zero unless the text reads as module+offset
}

type instruction struct {
	module string
	offset uint64
}

// subject is a name or an instruction, as it is offered to the rules of one scope.
type subject struct {
	scope scope
	name  string
	at    instruction
}

// Read adds the rules of a file.
func (s *Suppressions) Read(path string) error {
	text, err := readText(path, maxSuppressionBytes)
	if err != nil {
		return fmt.Errorf("suppressions %s: %w", path, err)
	}
	if s.ids == nil {
		s.ids = make(map[string]*Rule)
	}
	s.matches = make(map[subject]*Rule)
	for i, line := range splitLines(text) {
		if line = strings.TrimSpace(comment.ReplaceAllString(line, "")); line == "" {
			continue
		}
		if err := s.add(Rule{File: path, Line: i + 1, Text: line}); err != nil {
			return fmt.Errorf("suppressions %s: line %d: %.60q %w", path, i+1, line, err)
		}
	}
	return nil
}

func (s *Suppressions) add(source Rule) error {
	kind, text, typed := strings.Cut(source.Text, ":")
	if !typed {
		if kind, text = "race", source.Text; !raceID.MatchString(text) && !moduleOffset.MatchString(text) {
			return errors.New("is not a rule; write race:NAME, race:ID or race:MODULE+0xOFFSET")
		}
	}
	scope, known := ruleTypes[strings.ToLower(strings.TrimSpace(kind))]
	text = strings.TrimSpace(text)
	switch {
	case !known:
		return errors.New("has an unknown type; the types are race, race_top, called_from_lib, mutex, thread, signal and deadlock")
	case strings.Trim(text, "^$") == "":
		return errors.New("has no pattern after the colon")
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("has a control character in its pattern")
	}
	if scope == anywhere && raceID.MatchString(text) {
		s.ids[strings.ToLower(text)] = &source
	}
	s.rules = append(s.rules, rule{source, scope, parsePattern(text), parseInstruction(text)})
	return nil
}

func parseInstruction(text string) instruction {
	parts := moduleOffset.FindStringSubmatch(text)
	if parts == nil {
		return instruction{}
	}
	digits, base := parts[2], 16
	if digits == "" {
		digits, base = parts[3], 10
	}
	offset, _ := strconv.ParseUint(digits, base, 64) // moduleOffset admits only what fits
	return instruction{parts[1], offset}
}

// match returns a rule that covers one instance of an entry, or nil.
func (s *Suppressions) match(e entry, in instance) *Rule {
	if len(s.rules) == 0 {
		return nil
	}
	race := Race{ID: e.id, Aliases: e.aliases, Memory: in.namer.memory(&in.Race)}
	for i, access := range in.Accesses {
		race.Accesses[i].Place = in.namer.place(access.Site)
	}
	return s.matchNamed(race)
}

func (s *Suppressions) matchNamed(race Race) *Rule {
	if len(s.rules) == 0 {
		return nil
	}
	for _, id := range race.ids() {
		if rule := s.ids[id]; rule != nil {
			return rule
		}
	}
	subjects := []subject{{name: race.Memory.Name}, {name: race.Memory.Module}}
	for _, access := range race.Accesses {
		subjects = append(subjects, subjectsOf(access.Place)...)
	}
	return s.matchAny(subjects)
}

// matchDeadlock looks at the threads of the cycle, or at all if there is none.
func (s *Suppressions) matchDeadlock(deadlock Deadlock) *Rule {
	if len(s.rules) == 0 {
		return nil
	}
	for _, rule := range s.rules {
		_, text, isTyped := strings.Cut(rule.Text, ":")
		if !isTyped {
			text = rule.Text
		}
		if (rule.scope == inDeadlock || !isTyped) && slices.Contains(deadlock.ids(), strings.ToLower(strings.TrimSpace(text))) {
			return &rule.Rule
		}
	}
	if len(deadlock.Cycle) > 0 {
		deadlock.Threads = deadlock.Threads[:len(deadlock.Cycle)]
	}
	var subjects []subject
	for _, waiter := range deadlock.Threads {
		subjects = append(append(subjects, subject{name: waiter.Name}, subject{name: waiter.Field}), subjectsOf(waiter.Place)...)
		for _, lock := range waiter.Locks {
			subjects = append(subjects, subjectsOf(lock.Place)...)
		}
	}
	for i := range subjects {
		subjects[i].scope = inDeadlock
	}
	return s.matchAny(subjects)
}

func (s *Suppressions) matchAny(subjects []subject) *Rule {
	for _, offered := range subjects {
		if rule := s.firstRule(offered); rule != nil {
			return rule
		}
	}
	return nil
}

func subjectsOf(place Place) []subject {
	subjects := []subject{{scope: anywhere, name: place.Via}, {scope: topFrame, name: place.Via}}
	for i, frame := range place.Stack {
		scopes := []scope{anywhere}
		if i == 0 {
			scopes = append(scopes, topFrame)
		}
		for _, scope := range scopes {
			subjects = append(subjects, subject{scope: scope, at: instruction{frame.Module, frame.Offset}})
			for _, name := range []string{frame.Function, frame.signature, frame.File, frame.Module, frame.modulePath} {
				subjects = append(subjects, subject{scope: scope, name: name})
			}
		}
		if i == 0 && place.Via != "" {
			subjects = append(subjects, subject{scope: callingModule, name: frame.Module}, subject{scope: callingModule, name: frame.modulePath})
		}
	}
	return subjects
}

func (s *Suppressions) firstRule(offered subject) *Rule {
	found, known := s.matches[offered]
	if known {
		return found
	}
	if i := slices.IndexFunc(s.rules, func(r rule) bool {
		return r.scope == offered.scope &&
			(offered.name != "" && r.pattern.matches(offered.name) || offered.at.module != "" && r.at == offered.at)
	}); i >= 0 {
		found = &s.rules[i].Rule
	}
	s.matches[offered] = found
	return found
}
