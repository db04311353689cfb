package e2e

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/report"
	"hardrace/runtime/collect"
)

// way prepares a program for tracing, and returns how to trace one run of it.
type way func(shell, *program) func(shell, ...string) (outcome, report.Report)

func underRun(_ shell, p *program) func(shell, ...string) (outcome, report.Report) {
	return func(sh shell, args ...string) (outcome, report.Report) {
		sh.Helper()
		return sh.underRun(append([]string{p.app}, args...)...)
	}
}

// deployed leaves the traced program beside the original, as a user would.
func deployed(sh shell, p *program) func(shell, ...string) (outcome, report.Report) {
	sh.Helper()
	sh.dir = filepath.Dir(p.app)
	var flags []string
	if slices.Contains(p.words["library"], "plugin") {
		flags = []string{"--libs", "all," + libraryName}
	}
	traced := sh.instrument(p.app, flags...)
	return func(sh shell, args ...string) (outcome, report.Report) {
		sh.Helper()
		must(sh.T, os.RemoveAll(sh.path("hardrace-traces")))
		return sh.run(append([]string{traced}, args...)...), sh.detect()
	}
}

var ways = []struct {
	name    string
	prepare way
}{{"run", underRun}, {"detect", deployed}}

func TestCases(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*/*")
	must(t, err)
	for _, path := range paths {
		if name := strings.TrimPrefix(path, "testdata/"); !strings.HasPrefix(name, "programs/") {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				loadCase(t, path).test(t)
			})
		}
	}
}

// chooseWays gives each way one build of each variant, unless flags ask for more.
// The choice goes by the case's name, so that a new case changes no other.
func (c *testCase) chooseWays(t *testing.T, variant int, suitable []build, b int) (chosen []int) {
	if *only != "" {
		matched, err := regexp.MatchString("^(?:"+*only+")$", suitable[b].name)
		must(t, err)
		if matched {
			return []int{0}
		}
		return nil
	}
	start := int(crc32.ChecksumIEEE([]byte(filepath.Base(c.source))))
	for w := range ways {
		// A case with variants is spread over the ways already.
		if *full || (start+variant+w)%len(suitable) == b && (len(c.variants) == 1 || w == variant%len(ways)) {
			chosen = append(chosen, w)
		}
	}
	return chosen
}

func (c *testCase) test(t *testing.T) {
	for v, variant := range c.variants {
		suitable := c.builds(variant)
		for b, build := range suitable {
			chosen := c.chooseWays(t, v, suitable, b)
			if chosen == nil {
				continue
			}
			t.Run(build.name+strings.Join(variant, ""), func(t *testing.T) {
				p := c.compile(t, build, variant...)
				originals := p.runOriginal(t)
				for _, w := range chosen {
					t.Run(ways[w].name, func(t *testing.T) { p.testTraced(t, *backend, ways[w].prepare, originals) })
				}
			})
		}
	}
}

func (p *program) runOriginal(t *testing.T) map[scenario]outcome {
	sh, originals := newShell(t).recordingBy(*backend), map[scenario]outcome{}
	for _, s := range p.scenarios() {
		originals[s] = sh.run(append([]string{p.app}, s.args()...)...)
		if originals[s].status != p.status {
			t.Fatalf("the case itself fails with %q: %s", s.args(), originals[s])
		}
	}
	return originals
}

func (p *program) testTraced(t *testing.T, backend string, prepare way, originals map[scenario]outcome) {
	trace := prepare(newShell(t).recordingBy(backend), p)
	for _, s := range p.scenarios() {
		t.Run(strings.Join(s.args(), "-"), func(t *testing.T) {
			sh := newShell(t).recordingBy(backend)
			for run := 0; run < *runs && !t.Failed(); run++ {
				traced, found := trace(sh, s.args()...)
				if backend == "ptwrite" && !collect.HasPTWrite() {
					traced.stderr = fallbackNotice.ReplaceAllString(traced.stderr, "")
				}
				wantSame(t, traced, originals[s])
				if !sh.samples() {
					p.wantCoverage(t, found)
				}
				p.wantRaces(sh, s, found)
			}
		})
	}
}

// Two bare updates are the race that is easiest to lose to timing.
func TestSmallestRaceInEveryRun(t *testing.T) {
	t.Parallel()
	p, sh := compileProgram(t, "threads/once_each.c"), newShell(t)
	for run := 0; run < *streak && !t.Failed(); run++ {
		_, found := sh.underRun(p.app)
		p.wantCoverage(t, found)
		p.wantRaces(sh, scenario{racy: true}, found)
	}
}
