package bench

import (
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestWorkloadsAreRaceFreeAndIgnoreTheThreadCount(t *testing.T) {
	workloads, err := Workloads()
	if err != nil {
		t.Fatal(err)
	}
	for _, workload := range workloads {
		t.Run(workload.Name, func(t *testing.T) {
			t.Parallel()
			program, err := workload.Build(t.Context(), t.TempDir(), "thread")
			if err != nil {
				t.Fatal(err)
			}
			output := func(threads string) string {
				printed, err := exec.Command(program, threads, "0.01").Output()
				if err != nil {
					t.Fatal(err)
				}
				return string(printed)
			}
			if one, three := output("1"), output("3"); one == "" || one != three {
				t.Errorf("one thread printed %q and three %q", one, three)
			}
		})
	}
}

func TestChoosing(t *testing.T) {
	variants, err := Variants([]string{"tsan", "pruned"})
	if want := []Variant{Pruned, ThreadSanitizer}; err != nil || !slices.Equal(variants, want) {
		t.Errorf("Variants = %v, %v; want %v", variants, err, want)
	}
	if _, err := Workloads("lu", "sorting"); err == nil || !strings.Contains(err.Error(), `"sorting"`) {
		t.Errorf("an unknown workload gave %v", err)
	}
	chosen, err := Choose([]Workload{{Name: "a", Group: "x"}, {Name: "b", Group: "y"}, {Name: "c", Group: "y"}}, []string{"y"})
	if err != nil || len(chosen) != 2 || chosen[0].Name != "b" {
		t.Errorf("a group gave %v, %v", chosen, err)
	}
}

func TestPlaceholders(t *testing.T) {
	got := Size{3, 0.25}.expand(`-p{threads} {scale} -n{scale*10} {scale*1} {"other"}`)
	if want := `-p3 0.25 -n3 1 {"other"}`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestComparingOutput(t *testing.T) {
	long := strings.Repeat("x", 2*maxLineLength)
	many := strings.Repeat("x\n", maxLines+5)
	for name, c := range map[string]struct {
		natives []string
		got     string
		want    Match
	}{
		"equal":             {[]string{"a\nb"}, "a\nb", Same},
		"changed":           {[]string{"a\nb\n", "a\nb\n"}, "a\nc\n", Differs},
		"cut short":         {[]string{"a\nb\n"}, "a\n", Differs},
		"no last newline":   {[]string{"a\n"}, "a", Differs},
		"reordered":         {[]string{"a\nb\n"}, "b\na\n", Reordered},
		"varying line":      {[]string{"a\n1\n", "a\n2\n"}, "a\n3\n", Steady},
		"beside that line":  {[]string{"a\n1\n", "a\n2\n"}, "b\n3\n", Differs},
		"varying length":    {[]string{"a\n", "a\nb\n"}, "c\n", Unchecked},
		"ignored":           {[]string{"took 1 s\na\n"}, "took 9 s\na\n", Same},
		"end of long line":  {[]string{long + "a"}, long + "b", Differs},
		"after a long time": {[]string{many + "a\nz\n"}, many + "b\nz\n", Differs},
	} {
		see := func(output string) behaviour {
			lines, err := hashLines(strings.NewReader(output), []*regexp.Regexp{regexp.MustCompile(`^took .* s$`)})
			if err != nil {
				t.Fatal(err)
			}
			return behaviour{lines: lines}
		}
		var natives []behaviour
		for _, output := range c.natives {
			natives = append(natives, see(output))
		}
		if got, why := see(c.got).compare(natives); got != c.want || (why != "") != (got == Differs) {
			t.Errorf("%s: got %q (%s), want %q", name, got, why, c.want)
		}
	}
	if got, _ := (behaviour{status: 1}).compare([]behaviour{{}}); got != Differs {
		t.Errorf("another status gave %q", got)
	}
}

func TestCallsAreNotCountedAsExecutions(t *testing.T) {
	counts, err := readCallgrind(strings.NewReader("ob=/a\nfn=f\n0x10 2\ncob=/b\ncalls=2 0x99\n0x10 500\n0x14 1\nfn=g\n0x10 3\nob=/b\n0x10 7\n"))
	if want := map[instruction]uint64{{"/a", 0x10}: 5, {"/a", 0x14}: 1, {"/b", 0x10}: 7}; err != nil || !maps.Equal(counts, want) {
		t.Errorf("got %v, %v; want %v", counts, err, want)
	}
}
