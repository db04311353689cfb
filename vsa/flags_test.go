package vsa

import (
	"strings"
	"testing"
)

func TestOnlyLoadsThatWaitAreOrdered(t *testing.T) {
	for _, compiler := range []string{"gcc -O0", "gcc -O2", "clang -O0", "clang -O2"} {
		p, checked := build(t, compiler+" -shared -fPIC spins.c"), 0
		plan := Select(p, Options{})
		for _, f := range p.Functions {
			if waits := strings.HasPrefix(f.Name(), "waits_"); waits || strings.HasPrefix(f.Name(), "plain_") {
				if checked++; waits != (len(plan.Functions[f.Index].Ordered) > 0) {
					t.Errorf("%s: %s has %d ordered moves", compiler, f.Name(), len(plan.Functions[f.Index].Ordered))
				}
			}
		}
		if checked != 15 {
			t.Errorf("%s: found %d of the 15 functions", compiler, checked)
		}
	}
}
