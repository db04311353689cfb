package vsa

import (
	"cmp"
	"regexp"
	"slices"

	"hardrace/internal/program"
	"hardrace/internal/x86"
)

// An OpenMP runtime's barriers and task queues read their state with plain moves,
// outside any spin.

var (
	openMPLibrary  = regexp.MustCompile(`^lib(gomp|omp|iomp5)[-.]`)
	openMPFunction = regexp.MustCompile(`^(GOMP|gomp|_*kmpc?)_|^omp_\w+_lock`)
	taskWaits      = []string{"GOMP_taskwait", "GOMP_taskgroup_end"}
)

func isOpenMP(p *program.Program, f *program.Function) bool {
	return openMPLibrary.MatchString(p.File.SOName) || openMPFunction.MatchString(f.Name())
}

// isOpenMPWait reports whether any test in a function may let a thread through.
func (s *selection) isOpenMPWait() bool {
	return (slices.Contains(taskWaits, s.function.Name()) ||
		len(s.Ordered) > 0 && slices.ContainsFunc(s.function.Insts, func(inst x86.Inst) bool { return inst.Op == x86.PAUSE })) &&
		isOpenMP(s.program, s.function)
}

// OpenMPRanges returns the code of a module that is, or has linked in, an OpenMP runtime.
func OpenMPRanges(p *program.Program) (ranges [][2]uint64) {
	type piece struct {
		part     *program.Part
		isOpenMP bool
	}
	var pieces []piece
	for _, f := range p.Functions {
		for i := range f.Parts {
			pieces = append(pieces, piece{&f.Parts[i], isOpenMP(p, f)})
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.part.Start, b.part.Start) })
	for i, at := range pieces {
		switch {
		case !at.isOpenMP:
		case i > 0 && pieces[i-1].isOpenMP:
			ranges[len(ranges)-1][1] = at.part.End
		default:
			ranges = append(ranges, [2]uint64{at.part.Start, at.part.End})
		}
	}
	return ranges
}
