package check

import (
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hardrace/bench"
	"hardrace/internal/program"
	"hardrace/internal/trace"
	"hardrace/vsa"
)

// The workloads use the values of their locked counters, so those are traced.
const lockedCounter = `#include <pthread.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long counter;
static void *add(void *unused) { pthread_mutex_lock(&lock); counter++; pthread_mutex_unlock(&lock); return unused; }
int main(void) { pthread_t t; pthread_create(&t, 0, add, 0); add(0); return pthread_join(t, 0); }
`

func TestClaimsHoldOnWorkloads(t *testing.T) {
	workloads, err := bench.Workloads("lu", "lz", "nbody", "radix", "treap")
	if err != nil {
		t.Fatal(err)
	}
	total := checkClaims(t, compile(t, "gcc -O2", lockedCounter)).Executions
	for _, workload := range workloads {
		path, err := workload.Build(t.Context(), t.TempDir(), "")
		if err != nil {
			t.Fatal(err)
		}
		for rule, count := range checkClaims(t, path, "2", "0.001").Executions {
			total[rule] += count
		}
	}
	for _, rule := range []vsa.Rule{vsa.Grouped, vsa.InRange, vsa.OwnFrame, vsa.OwnHeap, vsa.Lent, vsa.ReadOnly, vsa.NoWriter, vsa.Locked} {
		if total[rule] == 0 {
			t.Errorf("no %s claim was checked", rule)
		}
	}
}

func TestClaimsHoldOnPigz(t *testing.T) {
	path, err := exec.LookPath("pigz")
	if err != nil {
		t.Skip("needs pigz")
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		t.Fatal(err)
	}
	if report := checkClaims(t, path, "-p2", "-b32", "-1", "-c", path); report.Executions[vsa.InRange] == 0 {
		t.Error("no loop range was checked")
	}
}

const racyCounter = `#include <pthread.h>
int counter;
static void *add(void *unused) { int step = 1; counter += step; return unused; }
int main(void) { pthread_t t; pthread_create(&t, 0, add, 0); add(0); return pthread_join(t, 0); }
`

func TestWrongClaimsAreFound(t *testing.T) {
	traces, err := Record(t.Context(), t.TempDir(), vsa.Options{Witness: true}, io.Discard, compile(t, "gcc -O0", racyCounter))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		truth, lie vsa.Rule
		want       string
	}{
		{vsa.OwnFrame, vsa.InRange, "was not recorded"},
		{vsa.Traced, vsa.OwnFrame, "not on its thread's stack"},
		{vsa.Traced, vsa.OwnHeap, "another thread touches"},
		{vsa.Traced, vsa.NoWriter, "is written"},
		{vsa.Traced, vsa.BeforeThreads, "once there were threads"},
		{vsa.Traced, vsa.Locked, "part of a race"},
	} {
		report, err := Trace(traces, func(p *program.Program) *vsa.Plan {
			plan := vsa.Select(p, vsa.Options{})
			for _, f := range plan.Functions {
				for i, rule := range f.Rules {
					if rule == c.truth {
						f.Rules[i] = c.lie
					}
				}
			}
			return plan
		})
		if err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(report.Violations, func(v Violation) bool { return strings.Contains(v.Reason, c.want) }) {
			t.Errorf("calling %s accesses %s gave %v, want %q", c.truth, c.lie, report.Violations, c.want)
		}
	}
}

func TestARangeThatRunsTooFarIsFound(t *testing.T) {
	claim, violations := Claim{"app", 0x10, vsa.InRange}, map[Claim]string{}
	p := newProcess(new(Report), violations)
	p.sites[1] = sites{0x10: {claim, false}, 0x13: {claim, true}}
	at := func(offset uint64) *trace.Site {
		return &trace.Site{Location: trace.Location{Offset: offset, Module: 1}, Kind: trace.Write, Size: 4}
	}
	p.Accesses(0, []trace.Access{{Addr: 0x1000, Size: 400, Site: at(0x13)}, {Addr: 0x1000, Size: 404, Site: at(0x10)}})
	p.checkRecords(p.thread(0))
	if want := "it was recorded at 0x1190, which it did not touch"; violations[claim] != want {
		t.Errorf("got %q, want %q", violations[claim], want)
	}
}
