package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"hardrace/internal/elffile"
	"hardrace/internal/parallel"
	"hardrace/internal/program"
	"hardrace/internal/symbols"
	"hardrace/internal/trace"
	"hardrace/internal/x86"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

// ErrUsesGS refuses a program that needs the segment that probes use.
var ErrUsesGS = errors.New("sets the gs segment, which the runtime needs for itself")

// module is one file being rewritten.
type module struct {
	file      *elffile.File
	options   Options
	isLibrary bool
	runtime   *inject.Runtime
	program   *program.Program
	plan      *vsa.Plan

	roles          []role  // by function
	units          []*unit // by function; nil unless it is copied
	quiet          []*unit // the same, under a budget
	enter          *unit
	doors          []door
	hooks          map[uint64]hook   // by the address of an entry or PLT stub
	linked         map[string]uint64 // by the name of a struct hr_real
	exports        []string
	silentImports  map[string]bool
	wrappedImports map[string]bool

	// Addresses in the output.
	dataAddr, runtimeAddr uint64
}

func rewrite(file *elffile.File, options Options) (*Result, error) {
	options.NoRanges = options.Budget > 0
	p, err := program.Load(file)
	if err != nil {
		return nil, err
	}
	m := &module{
		file: file, options: options, isLibrary: options.Library || !file.IsExecutable(), runtime: inject.Load(),
		program: p, plan: vsa.Select(p, options.Options), roles: make([]role, len(p.Functions)),
	}
	if options.Scheduled {
		m.runtime = inject.LoadScheduled()
	}
	if file.IsStatic() {
		m.findSystemFunctions()
	}
	result := &Result{}
	if err := m.survey(result); err != nil {
		return nil, err
	}
	m.findHooks()
	m.judgeConduct()
	if m.enter, err = m.writeEnter(); err != nil {
		return nil, err
	}
	m.account(result, m.copyFunctions())
	result.Data, err = m.link(result.Manifest)
	return result, err
}

// survey counts accesses and probes.
func (m *module) survey(result *Result) error {
	for _, f := range m.program.Functions {
		role, plan := &m.roles[f.Index], &m.plan.Functions[f.Index]
		if role.system {
			continue
		}
		for i := range f.Insts {
			if f.Insts[i].Op == x86.WRGSBASE && f.Refusal == "" {
				return &elffile.Error{Path: m.file.Path, Cause: ErrUsesGS}
			}
			if f.Insts[i].Accesses() {
				result.Accesses++
			}
		}
		role.probes = len(plan.Probes)
		for i, rule := range plan.Rules {
			if isIrregular(&f.Insts[i], rule) {
				role.probes++
			}
		}
		for _, edge := range plan.Edges {
			for _, step := range edge.Steps {
				role.probes += step.Records()
			}
		}
	}
	return nil
}

// copyFunctions returns, by function, why it runs unchanged although it should not.
func (m *module) copyFunctions() []string {
	functions := m.program.Functions
	m.units, m.quiet = make([]*unit, len(functions)), make([]*unit, len(functions))
	reasons := make([]string, len(functions))
	var done atomic.Int64
	parallel.Each(len(functions), func(i int) {
		f := functions[i]
		if reasons[i] = f.Refusal; m.isCopied(f) {
			if err := m.copyFunction(f); err != nil {
				reasons[i] = fmt.Sprintf("unwind tables: %v", err)
			}
		}
		if m.options.Progress != nil {
			m.options.Progress(int(done.Add(1)), len(functions))
		}
	})
	var shut []*program.Entry
	m.doors, shut = m.findDoors()
	for _, entry := range shut {
		// Direct calls reach the copy all the same.
		if (entry.Taken || len(entry.Function.Callers()) == 0) && m.roles[entry.Function.Index].probes > 0 {
			reasons[entry.Function.Index] = "too short to hold a jump"
		}
	}
	return reasons
}

func (m *module) account(result *Result, reasons []string) {
	manifest := trace.Manifest{Original: m.options.Original, BuildID: symbols.BuildID(m.file.ELF, m.file.Data)}
	manifest.OpenMP = vsa.OpenMPRanges(m.program)
	for _, f := range m.program.Functions {
		if m.roles[f.Index].system {
			continue
		}
		manifest.Functions++
		if reason := reasons[f.Index]; reason != "" {
			result.Untraced = append(result.Untraced, Untraced{f.Name(), f.Start(), reason})
		}
		if m.units[f.Index] != nil {
			result.Probes += m.roles[f.Index].probes
		}
		for i, rule := range m.plan.Functions[f.Index].Rules {
			if rule == vsa.Unfollowable && !isIrregular(&f.Insts[i], rule) {
				manifest.UntracedAccesses++
			}
		}
	}
	slices.SortStableFunc(result.Untraced, func(a, b Untraced) int { return cmp.Compare(a.Addr, b.Addr) })
	manifest.UntracedFunctions = len(result.Untraced)
	result.Manifest = manifest
}

// partName is empty if the original has no symbol.
func (m *module) partName(f *program.Function, part *program.Part) string {
	if entry := m.program.EntryAt(part.Start); entry != nil {
		return entry.Name
	}
	if name := f.Entries[0].Name; name != "" {
		return name + ".cold"
	}
	return ""
}
