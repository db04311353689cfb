package vsa

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"hardrace/internal/elffile"
	"hardrace/internal/program"
	"hardrace/internal/x86"
)

func load(t *testing.T, path string) *program.Program {
	t.Helper()
	file, err := elffile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	p, err := program.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func build(t *testing.T, command string) *program.Program {
	t.Helper()
	words, path := strings.Fields(command), filepath.Join(t.TempDir(), "fixture")
	if _, err := exec.LookPath(words[0]); err != nil {
		t.Skipf("needs %s", words[0])
	}
	compiler := exec.Command(words[0], append(words[1:], "-o", path)...)
	compiler.Dir = "testdata"
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return load(t, path)
}

func TestRulesOfAssemblyFixtures(t *testing.T) {
	for _, name := range []string{"frames.s", "records.s"} {
		source, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		wanted := regexp.MustCompile(`(?m)^[^#\n]+ # (\S+)$`).FindAllStringSubmatch(string(source), -1)
		p := build(t, "gcc -shared -nostartfiles -Wl,-Bsymbolic "+name)
		count := 0
		for e := range Select(p, Options{}).Explain(p) {
			if count < len(wanted) && e.Rule.String() != wanted[count][1] {
				t.Errorf("%s: got %s for %s", e.Function.Name(), e.Rule, wanted[count][0])
			}
			count++
		}
		if count != len(wanted) {
			t.Errorf("%s has %d accesses, want %d", name, count, len(wanted))
		}
	}
}

func TestRulesForGlobals(t *testing.T) {
	prefix := regexp.MustCompile(`^(traced|before_threads|no_writer|common_lock|thread_local)_`)
	for _, compiler := range []string{"gcc -O0", "gcc -O2", "gcc -O2 -fno-pie -no-pie", "clang -O0", "clang -O2"} {
		t.Run(compiler, func(t *testing.T) {
			p := build(t, compiler+" -pthread globals.c")
			checked := 0
			for e := range Select(p, Options{}).Explain(p) {
				if match := prefix.FindStringSubmatch(e.Function.Name()); match != nil && e.Rule != OwnFrame {
					if checked++; e.Rule.String() != strings.ReplaceAll(match[1], "_", "-") {
						t.Errorf("%s: got %s", e.Function.Name(), e.Rule)
					}
				}
			}
			if checked != 8 {
				t.Errorf("found %d of the 8 accesses", checked)
			}
		})
	}
}

// Without symbols no variable has known bounds, and an unknown library may have
// started a thread before main.
func TestRulesThatNeedEvidence(t *testing.T) {
	for flags, rules := range map[string][]Rule{"-s": {NoWriter, Locked}, "-rdynamic": {BeforeThreads}, "-Wl,--no-as-needed -lZydis": {BeforeThreads, NoWriter}} {
		p := build(t, "gcc -O2 -pthread globals.c "+flags)
		for e := range Select(p, Options{}).Explain(p) {
			for _, rule := range rules {
				if e.Rule == rule && e.Inst.Mem.Size == 4 {
					t.Errorf("with %s, %s has a %s access", flags, e.Function.Name(), rule)
				}
			}
		}
	}
}

func TestPlansOfARealProgramAreWellFormed(t *testing.T) {
	path, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("needs bash")
	}
	p := load(t, path)
	plan, naive := Select(p, Options{}), Select(p, Options{NoPrune: true})
	if !reflect.DeepEqual(plan, Select(p, Options{})) {
		t.Error("two plans of one program differ")
	}
	for e := range naive.Explain(p) {
		if e.Rule != Traced && e.Rule != Unfollowable {
			t.Fatalf("with no pruning, %#x is %s", e.Inst.Addr, e.Rule)
		}
	}
	for _, f := range p.Functions {
		checkAccounts(t, f, &plan.Functions[f.Index])
		checkAccounts(t, f, &naive.Functions[f.Index])
	}
}

// checkAccounts rebuilds the rules from the probes and steps.
func checkAccounts(t *testing.T, f *program.Function, plan *FunctionPlan) {
	t.Helper()
	found := make([]Rule, len(plan.Rules))
	for _, probe := range plan.Probes {
		for n, access := range probe.Accesses {
			if found[access.Inst] != NoAccess || len(probe.Accesses) > 1 && !IsPlain(&f.Insts[access.Inst]) {
				t.Fatalf("%#x is in the wrong probe", f.Insts[access.Inst].Addr)
			}
			found[access.Inst] = []Rule{Traced, Grouped}[min(n, 1)]
		}
	}
	for _, edge := range plan.Edges {
		if f.Last(edge.From).Flow == x86.IndirectJump || f.Blocks[edge.To].Pad {
			t.Fatalf("%s has steps on an edge that cannot carry them", f.Name())
		}
		for _, step := range unnested(edge.Steps) {
			if step.Kind != Save {
				found[step.Inst] = map[StepKind]Rule{Touch: Hoisted, Range: InRange, Walk: InRange}[step.Kind]
			} else if step.Slot >= Slots {
				t.Fatalf("%s uses slot %d", f.Name(), step.Slot)
			}
		}
	}
	for i, rule := range plan.Rules {
		if want := rule.IsRecorded() && rule != Repeated; want && found[i] != rule || !want && found[i] != NoAccess {
			t.Fatalf("%#x is %s, but is recorded as %s", f.Insts[i].Addr, rule, found[i])
		}
	}
}

func unnested(steps []Step) (flat []Step) {
	for _, step := range steps {
		if step.Kind == Hold {
			flat = append(flat, step.Nest.Steps...)
		} else if step.Nest == nil {
			flat = append(flat, step)
		}
	}
	return flat
}
