package bench

import (
	"fmt"
	"slices"
	"strings"
)

// Variant is one way to run a workload.
type Variant string

// The variants.
const (
	Native          Variant = "native"
	NoPrune         Variant = "no-prune" // as Pruned, with a probe for every access
	Pruned          Variant = "pruned"   // a deployed binary, writing its trace to files
	PTWrite         Variant = "ptwrite"  // as Pruned, on Intel PT
	Budget          Variant = "budget"   // a binary deployed with --budget; it stands for each of Config.Budgets
	Run             Variant = "run"      // `hardrace run`, with its cache warm
	ThreadSanitizer Variant = "tsan"
	Helgrind        Variant = "helgrind"
	DRD             Variant = "drd"
)

// AllVariants has them in the order in which they are shown.
var AllVariants = []Variant{Native, NoPrune, Pruned, PTWrite, Budget, Run, ThreadSanitizer, Helgrind, DRD}

// deployFlags has instrument's flags for the variants that are deployed binaries.
var deployFlags = map[Variant][]string{NoPrune: {"--no-prune"}, Pruned: {}, PTWrite: {"--backend", "ptwrite"}, Budget: {"--budget", "1%"}}

// IsDeployed reports whether the variant leaves a trace in files.
func (v Variant) IsDeployed() bool { return deployFlags[v] != nil }

// IsPeer reports whether the variant is another tool's.
func (v Variant) IsPeer() bool { return v == ThreadSanitizer || v == Helgrind || v == DRD }

// Variants returns the named variants, in order.
func Variants(names []string) ([]Variant, error) {
	var known []string
	var chosen []Variant
	for _, variant := range AllVariants {
		known = append(known, string(variant))
		if slices.Contains(names, string(variant)) {
			chosen = append(chosen, variant)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no variant is called %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
