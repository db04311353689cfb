// Package report turns the findings of any number of processes into one report
// with names in place of addresses, and writes it as text, JSON, SARIF or HTML. The types
// here are the JSON schema, which docs/reports.md describes.
package report

import "hardrace/internal/trace"

// Version is that of the JSON schema.
const Version = 1

// Exit statuses that a report can call for.
const (
	StatusIncomplete = 3
	StatusFound      = 66
)

// Report is everything that one command found. Build leaves no slice nil, so
// that JSON has an array for each.
type Report struct {
	Version  int  `json:"version"`
	Complete bool `json:"complete"`
	// ExitStatus is the program's own. The caller sets it if it ran one.
	ExitStatus *int   `json:"exit_status,omitempty"`
	Races      []Race `json:"races"`
	// Potential has the pairs that only the luck of lock order kept apart.
	Potential []Race     `json:"potential"`
	Deadlocks []Deadlock `json:"deadlocks"`
	Pruned    []Pruned   `json:"pruned"`
	// PrunedDeadlocks has those that were suppressed.
	PrunedDeadlocks []PrunedDeadlock `json:"pruned_deadlocks,omitempty"`
	Failures        []Failure        `json:"failures"`
	Processes       int              `json:"processes"`
	Losses          []Loss           `json:"losses"`
	Modules         []Module         `json:"modules"`
	Seen
	// RacyEvents counts the later accesses of the races in an STD trace.
	RacyEvents *int `json:"racy_events,omitempty"`
	// Coverage is nil unless some process ran under a budget.
	Coverage *Coverage `json:"coverage,omitempty"`
	// Prediction is set by a caller that searched for other orders.
	Prediction *Prediction `json:"prediction,omitempty"`

	showPruned, isMerged bool
}

// Status is the exit status of the command that made the report. It goes by
// Losses, not Complete, since sampling that was asked for is not a failure.
func (r *Report) Status() int {
	switch {
	case len(r.Races)+len(r.Deadlocks)+len(r.Failures) > 0:
		return StatusFound
	case len(r.Losses) > 0 || r.Prediction != nil && len(r.Prediction.Limits) > 0:
		return StatusIncomplete
	case r.ExitStatus != nil:
		return *r.ExitStatus
	}
	return 0
}

// Race stands for every race between two source positions, and describes one.
type Race struct {
	ID string `json:"id"`
	// Aliases are the ids that it has where more or fewer symbols are found.
	Aliases []string `json:"aliases"`
	// Accesses has a write first. Their order says nothing about time.
	Accesses [2]Access `json:"accesses"`
	Memory   Memory    `json:"memory"`
	// OtherVariables are further globals on which the same positions raced.
	OtherVariables []string `json:"other_variables"`
	Processes      int      `json:"processes"`
	Seen
	// BuildIDs has that of each traced module that is named here.
	BuildIDs map[string]string `json:"build_ids"`
	Evidence
}

// AccessKind says whether an access may change memory.
type AccessKind string

// An instruction that both reads and writes is a Write.
const (
	Read  AccessKind = "read"
	Write AccessKind = "write"
)

// Access is one side of a race.
type Access struct {
	Kind   AccessKind     `json:"kind"`
	Atomic bool           `json:"atomic,omitempty"`
	Size   uint64         `json:"size"`
	Thread trace.ThreadID `json:"thread"`
	// ThreadName is that in an STD trace.
	ThreadName string `json:"thread_name,omitempty"`
	Place
	Locks []Lock `json:"locks"`
	// Created is nil for the main thread and threads that glibc started.
	Created *Origin `json:"created,omitempty"`
}

// Place is where in the program something happened.
type Place struct {
	// Via is the library function, called by Stack[0], in which it happened.
	Via   string  `json:"via,omitempty"`
	Stack []Frame `json:"stack"`
}

// Origin is the thread and place that made a thread or a block of memory.
type Origin struct {
	Thread trace.ThreadID `json:"thread"`
	Place
}

// Frame is one function of a stack. Whatever is unknown is zero.
type Frame struct {
	Function string `json:"function,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Module   string `json:"module,omitempty"`
	Offset   uint64 `json:"offset,omitempty"` // link-time address in the original module
	// Inlined says that the next frame is the same instruction.
	Inlined bool `json:"inlined,omitempty"`
	// Source is the text of Line. Only the instruction of an access has it.
	Source string `json:"source,omitempty"`

	// signature and modulePath are the longer names that suppressions may use.
	signature, modulePath string
	// text is nil unless File is as it was compiled.
	text *sourceFile
}

// Lock is a lock held at an access, and the place that took it.
type Lock struct {
	Name    string `json:"name,omitempty"`  // such as "mutex" or "table+40", if global
	Field   string `json:"field,omitempty"` // such as "table[1].lock"
	Address uint64 `json:"address"`
	Shared  bool   `json:"shared,omitempty"`
	Place
}

// MemoryKind says what sort of object a race is on.
type MemoryKind string

// The kinds of memory.
const (
	Global        MemoryKind = "global"
	Heap          MemoryKind = "heap"
	Mapping       MemoryKind = "mapping"
	Stack         MemoryKind = "stack" // or thread-local storage
	Descriptor    MemoryKind = "descriptor"
	LibraryState  MemoryKind = "library-state"
	Variable      MemoryKind = "variable" // of an STD trace
	UnknownMemory MemoryKind = "unknown"
)

// Memory is the object that a race is on.
type Memory struct {
	Kind    MemoryKind `json:"kind"`
	Address uint64     `json:"address"` // at run time, of the first byte that both touch
	Name    string     `json:"name,omitempty"`
	Field   string     `json:"field,omitempty"` // such as "stats.slot[2].hits"
	Module  string     `json:"module,omitempty"`
	Size    uint64     `json:"size,omitempty"`
	// Offset is that of Address in the object, or for a global with no name
	// its link-time address.
	Offset uint64 `json:"offset"`
	// Descriptor is the number of a file descriptor.
	Descriptor *int `json:"descriptor,omitempty"`
	// Allocated is nil for a global. For a stack it gives the owning thread.
	Allocated *Origin `json:"allocated,omitempty"`
}

// Suppressed is the Reason of a race that a rule or the baseline covers.
const Suppressed = "suppressed"

// Pruned is a race that was set aside. Unless it was suppressed, its first
// access sends and its second receives.
type Pruned struct {
	Race
	Reason string `json:"reason"`
	// Rule or else Baseline says what suppressed it.
	Rule     *Rule `json:"rule,omitempty"`
	Baseline bool  `json:"baseline,omitempty"`
	// Potential says that what was suppressed is only a potential race.
	Potential bool `json:"potential,omitempty"`
}

// Rule is a line of a suppressions file.
type Rule struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Failure is an execution that ended badly.
type Failure struct {
	Kind    string `json:"kind"`
	Witness string `json:"witness,omitempty"`
}

// Loss is one reason for which traces lack part of their run.
type Loss struct {
	Reason    string `json:"reason"`
	Processes int    `json:"processes"`
}

// Tracing says whether a module's accesses were recorded.
type Tracing string

// System modules are those that symbols.IsSystemRuntime leaves alone by design.
const (
	Traced   Tracing = "traced"
	Untraced Tracing = "untraced"
	System   Tracing = "system"
)

// Module says how much of an executable or library the report covers.
type Module struct {
	Name              string  `json:"name"`
	Tracing           Tracing `json:"tracing"`
	BuildID           string  `json:"build_id,omitempty"`
	Functions         int     `json:"functions"`
	UntracedFunctions int     `json:"untraced_functions"`
	UntracedAccesses  int     `json:"untraced_accesses"`
	// SymbolError says why names that the report needed are missing.
	SymbolError string `json:"symbol_error,omitempty"`
}
