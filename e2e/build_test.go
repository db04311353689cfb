package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// build is a way to compile a case.
type build struct {
	name      string
	compilers map[string]string // by the source's extension
	flags     []string
	stripped  bool
}

var (
	gcc   = map[string]string{".c": "gcc", ".cc": "g++"}
	clang = map[string]string{".c": "clang", ".cc": "clang++"}
	rustc = map[string]string{".rs": "rustc"}

	optimised = build{"gcc-O2", gcc, []string{"-O2"}, false}
	builds    = []build{
		optimised,
		{"clang-O0", clang, []string{"-O0"}, false},
		{"gcc-O2-stripped", gcc, []string{"-O2"}, true},
		{"clang-O2", clang, []string{"-O2"}, false},
		{"gcc-O0", gcc, []string{"-O0"}, false},
		{"gcc-O2-nopie", gcc, []string{"-O2", "-fno-pie", "-no-pie"}, false},
		{"gcc-O2-static", gcc, []string{"-O2", "-static"}, false},
		{"rustc-O0", rustc, nil, false},
		{"rustc-O3", rustc, []string{"-Copt-level=3"}, false},
		{"rustc-O3-lto", rustc, []string{"-Copt-level=3", "-Clto", "-Ccodegen-units=1"}, false},
		{"rustc-O3-stripped", rustc, []string{"-Copt-level=3"}, true},
	}
)

// conflicts has, for a variant's flag, the builds that cannot be linked with it.
var conflicts = map[string][]string{
	"-fuse-ld=gold":  {"static"},
	"-mcmodel=large": {"static"},
	"-static-pie":    {"static", "stripped", "nopie"},
}

// builds returns those that suit a variant of the case.
func (c *testCase) builds(variant []string) []build {
	except := slices.Clone(c.words["except"])
	if c.has("library") {
		except = append(except, "static")
	}
	for _, flag := range variant {
		except = append(except, conflicts[flag]...)
	}
	return slices.DeleteFunc(slices.Clone(builds), func(b build) bool {
		isExcepted := func(word string) bool { return strings.Contains(b.name, word) }
		return b.compilers[filepath.Ext(c.source)] == "" || slices.ContainsFunc(except, isExcepted)
	})
}

// program is a compiled case.
type program struct {
	*testCase
	app string
	// unstripped has, by module name, the symbols that were stripped from it.
	unstripped map[string]string
	// lookedUp has what addr2line said of each place in a stripped module.
	lookedUp map[[2]string]string
}

const libraryName = "libcase.so"

func (c *testCase) compile(t *testing.T, b build, variant ...string) *program {
	t.Helper()
	compiler := b.compilers[filepath.Ext(c.source)]
	if _, err := exec.LookPath(compiler); err != nil {
		t.Skipf("needs %s: %v", compiler, err)
	}
	for _, feature := range c.words["needs"] {
		if !slices.Contains(strings.Fields(string(readFile(t, "/proc/cpuinfo"))), feature) {
			t.Skipf("needs a CPU with %s", feature)
		}
	}
	sh := newShell(t)
	p := &program{c, sh.path("app"), map[string]string{}, map[[2]string]string{}}
	command := []string{compiler, "-g", c.source}
	if compiler == "rustc" {
		command = append(command, "--edition=2021")
	} else {
		command = append(command, "-pthread", "-D_GNU_SOURCE", "-I"+filepath.Dir(filepath.Dir(c.source)))
	}
	command = slices.Concat(command, b.flags, c.words["flags"], variant)
	link := func(output string, strip bool, flags ...string) {
		t.Helper()
		if strip && compiler != "rustc" {
			// With DWARF 5, addr2line 2.40 takes a header's lines for the source file's.
			flags = append(flags, "-gdwarf-4")
		}
		sh.succeed(slices.Concat(command, flags, []string{"-o", output})...)
		if name := filepath.Base(output); strip {
			p.unstripped[name] = filepath.Join(t.TempDir(), name)
			must(t, os.Rename(output, p.unstripped[name]))
			sh.succeed("strip", p.unstripped[name], "-o", output)
		}
	}

	var flags []string
	if library := c.words["library"]; library != nil {
		must(t, os.Mkdir(sh.path("lib"), 0o755))
		link(sh.path("lib/"+libraryName), b.stripped || slices.Contains(library, "stripped"), "-DLIBRARY", "-fPIC", "-shared")
		flags = []string{"-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib"}
		if library[0] == "linked" {
			flags = append(flags, "-Llib", "-l:"+libraryName)
		}
	}
	link(p.app, b.stripped, flags...)
	return p
}

// compileProgram builds a file of testdata in the usual way.
func compileProgram(t *testing.T, name string, flags ...string) *program {
	t.Helper()
	return loadCase(t, filepath.Join("testdata", name)).compile(t, optimised, flags...)
}
