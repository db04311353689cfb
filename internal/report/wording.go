package report

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"hardrace/internal/trace"
)

const (
	killedStatus = 128 + 9
	unknownName  = "??"
	whyPotential = "ordered only by which thread took a lock first"
)

func (r *Report) verdict() string {
	var found []string
	if len(r.Races) > 0 {
		found = append(found, count(len(r.Races), "data race"))
	}
	if len(r.Deadlocks) > 0 {
		found = append(found, count(len(r.Deadlocks), "deadlock"))
	}
	nothing := "no data races"
	if r.Prediction != nil {
		nothing += " or deadlocks"
	}
	verdict := cmp.Or(strings.Join(found, " and "), nothing) + " found"
	if r.Processes != 1 && (r.Prediction == nil || r.isMerged) {
		verdict += " in " + count(r.Processes, "process")
	}
	if r.isMerged && len(r.Hosts) > 0 {
		verdict += " on " + count(len(r.Hosts), "host")
	}
	return verdict
}

// details follow the verdict.
func (r *Report) details() []string {
	details := r.evidenceCounts()
	if r.RacyEvents != nil {
		details = append(details, count(*r.RacyEvents, "racy event"))
	}
	if len(r.Potential) > 0 {
		details = append(details, count(len(r.Potential), "potential race"))
	}
	details = append(details, r.prunedCounts()...)
	if r.Coverage != nil {
		details = append(details, "sampled under a budget")
	}
	isCutShort := r.Prediction != nil && len(r.Prediction.Limits) > 0
	if isCutShort {
		details = append(details, "the search was cut short")
	}
	if len(r.Losses) > 0 || !r.Complete && r.Coverage == nil && !isCutShort {
		details = append(details, "the trace is incomplete")
	}
	var functions, untraced int
	for _, module := range r.Modules {
		functions += module.Functions
		untraced += module.UntracedFunctions
	}
	if functions > 0 {
		details = append(details, fmt.Sprintf("%d of %s traced", functions-untraced, count(functions, "function")))
	}
	if r.ExitStatus != nil && *r.ExitStatus == killedStatus && len(r.Deadlocks)+len(r.PrunedDeadlocks) > 0 {
		details = append(details, "the program was killed")
	} else if r.ExitStatus != nil && *r.ExitStatus != 0 {
		details = append(details, fmt.Sprintf("the program's exit status was %d", *r.ExitStatus))
	}
	return details
}

// gap is something that the report cannot vouch for.
type gap struct{ Label, Text string }

func (r *Report) gaps() (gaps []gap) {
	add := func(label, text string) { gaps = append(gaps, gap{label, text}) }
	var untraced []string
	for _, module := range r.Modules {
		if module.Tracing == Untraced {
			untraced = append(untraced, module.Name)
		}
		var parts []string
		if module.UntracedFunctions > 0 {
			parts = append(parts, fmt.Sprintf("%d of %s", module.UntracedFunctions, count(module.Functions, "function")))
		}
		if module.UntracedAccesses > 0 {
			parts = append(parts, count(module.UntracedAccesses, "access"))
		}
		if len(parts) > 0 {
			add("Not traced", strings.Join(parts, " and ")+" in "+module.Name)
		}
	}
	if len(untraced) > 0 {
		add("Not traced", "all of "+strings.Join(untraced, ", "))
	}
	for _, module := range r.Modules {
		if module.SymbolError != "" {
			add("Names missing in "+module.Name, module.SymbolError)
		}
	}
	if r.Coverage != nil {
		add("Sampled", r.Coverage.describe(r.Processes))
	}
	if r.Prediction != nil {
		for _, limit := range r.Prediction.Limits {
			add("Search cut short", limit)
		}
	}
	for _, loss := range r.Losses {
		text := loss.Reason
		if r.Processes > 1 {
			text += " (" + count(loss.Processes, "process") + ")"
		}
		add("Trace lost", text)
	}
	return gaps
}

func (r *Report) shownPruned() []Pruned {
	if !r.showPruned {
		return nil
	}
	return r.Pruned
}

func (p Pruned) why() string {
	why := p.category()
	if p.Rule != nil {
		why = fmt.Sprintf("suppressed by %s (%s:%d)", p.Rule.Text, p.Rule.File, p.Rule.Line)
	}
	if p.Potential {
		return "a potential race, " + why
	}
	return why
}

// roles are what goes before the description of each access.
func (p Pruned) roles() [2]string {
	if p.Reason == Suppressed {
		return [2]string{}
	}
	return [2]string{"sent: ", "received: "}
}

func (r *Report) prunedCounts() []string {
	counts := make(map[string]int)
	for _, pruned := range r.Pruned {
		counts[pruned.category()]++
	}
	for _, deadlock := range r.PrunedDeadlocks {
		counts[deadlock.asPruned().category()]++
	}
	var parts []string
	for _, category := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[category], category))
	}
	return parts
}

func (p Pruned) category() string {
	if p.Baseline {
		return "in the baseline"
	}
	if p.Reason != Suppressed {
		return "pruned as " + p.Reason
	}
	return p.Reason
}

func threadName(thread trace.ThreadID) string {
	if thread == trace.MainThread {
		return "the main thread"
	}
	return fmt.Sprintf("thread %d", thread)
}

func (m Memory) describe() string {
	var object string
	switch {
	case m.Descriptor != nil:
		return fmt.Sprintf("file descriptor %d", *m.Descriptor)
	case m.Kind == Variable:
		return "variable " + m.Name
	case m.Kind == LibraryState && m.Name == environmentName:
		return "the environment"
	case m.Kind == LibraryState:
		return "the static state of " + m.Name
	case m.Kind == Global && m.Name == "":
		return fmt.Sprintf("a global at %s+%#x", m.Module, m.Offset)
	case m.Field != "":
		return fmt.Sprintf("global %s (byte %d of %d in %s)", m.Field, m.Offset, m.Size, m.Module)
	case m.Kind == Global:
		object = fmt.Sprintf("global %s (%s in %s)", m.Name, count(m.Size, "byte"), m.Module)
	case m.Kind == Heap:
		object = "a heap block of " + count(m.Size, "byte")
	case m.Kind == Mapping:
		object = "a mapping of " + count(m.Size, "byte")
	case m.Kind == Stack && m.Allocated != nil:
		return "the stack or thread-local storage of " + threadName(m.Allocated.Thread)
	default:
		return fmt.Sprintf("address %#x", m.Address)
	}
	if m.Offset == 0 && m.Kind == Global {
		return object
	}
	return fmt.Sprintf("byte %d of %s", m.Offset, object)
}

func (a Access) action() string {
	text := string(a.Kind)
	if a.Size > 0 {
		text += " of " + count(a.Size, "byte")
	}
	if a.Atomic {
		text = "atomic " + text
	}
	return text + a.inFunction()
}

func (a Access) describe() string {
	if len(a.Stack) == 0 {
		return a.action()
	}
	return a.action() + " at " + a.brief()
}

func (a Access) who() string { return cmp.Or(a.ThreadName, threadName(a.Thread)) }

func (a Access) actor() string {
	return " by " + a.who() + ", holding " + describeLocks(a.Locks)
}

func (a Access) sentence() string { return a.describe() + a.actor() }

// brief is the first frame without its directory.
func (p Place) brief() string {
	if len(p.Stack) == 0 {
		return ""
	}
	frame := p.Stack[0]
	frame.File = path.Base(frame.File)
	if frame.Line == 0 {
		frame.File = ""
	}
	return cmp.Or(frame.where(), frame.name())
}

func (p Place) inFunction() string {
	if p.Via == "" {
		return ""
	}
	return " in " + p.Via
}

func (l Lock) describe() string {
	name := cmp.Or(l.Field, l.Name, fmt.Sprintf("lock %#x", l.Address))
	if l.Shared {
		name += " (shared)"
	}
	return name
}

func describeLocks(locks []Lock) string {
	names := make([]string, len(locks))
	for i, lock := range locks {
		names[i] = lock.describe()
	}
	return cmp.Or(strings.Join(names, ", "), "no lock")
}

func (f Frame) name() string { return cmp.Or(f.Function, unknownName) }

func (f Frame) where() string {
	switch {
	case f.Line != 0:
		return fmt.Sprintf("%s:%d", f.File, f.Line)
	case f.File != "":
		return fmt.Sprintf("%s (%s+%#x)", f.File, f.Module, f.Offset)
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", f.Module, f.Offset)
	case f.Offset != 0:
		return fmt.Sprintf("%#x", f.Offset)
	}
	return ""
}

// looksSame holds for two calls on one line, as in an unrolled loop.
func looksSame(a, b Frame) bool {
	return a.Function == b.Function && a.Inlined == b.Inlined && a.where() == b.where()
}

// distinctFrames yields each frame but those that repeat the one before, with a remark to follow it.
func distinctFrames(stack []Frame) iter.Seq2[Frame, string] {
	return func(yield func(Frame, string) bool) {
		for len(stack) > 0 {
			frame, repeats, remark := stack[0], 1, ""
			for repeats < len(stack) && looksSame(stack[repeats], frame) {
				repeats++
			}
			stack = stack[repeats:]
			if frame.Inlined {
				remark = " (inlined)"
			}
			if repeats > 1 {
				remark += fmt.Sprintf(" (%d times)", repeats)
			}
			if !yield(frame, remark) {
				return
			}
		}
	}
}
