package bench

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

//go:embed workloads bugs
var sources embed.FS

const (
	builtInGroup = "built-in"
	bugsGroup    = "bugs"
)

var sharedHeaders = []string{"workloads/workload.h", "bugs/bug.h"}

// Workloads returns the named workloads of those that come as source, or all of
// them if none is named. Each is race-free, is run as `NAME THREADS SCALE`, and
// prints the same for any number of threads.
func Workloads(names ...string) ([]Workload, error) {
	return embedded("workloads", builtInGroup, names)
}

func embedded(dir, group string, names []string) ([]Workload, error) {
	entries, err := fs.ReadDir(sources, dir)
	if err != nil {
		return nil, err
	}
	var all []Workload
	for _, entry := range entries {
		if extension := path.Ext(entry.Name()); extension != ".h" {
			name := strings.TrimSuffix(entry.Name(), extension)
			all = append(all, Workload{Name: name, Group: group, Command: []string{name, "{threads}", "{scale}"}, source: path.Join(dir, entry.Name())})
		}
	}
	return Choose(all, names)
}

// BuiltIn returns the default suite: Workloads, four of the system's programs, and Bugs.
func BuiltIn() ([]Workload, error) {
	all, err := Workloads()
	bugs, bugsErr := Bugs()
	installed := func(command string, prose int) Workload {
		words := strings.Fields(command)
		return Workload{Name: words[0], Group: builtInGroup, Command: words, prose: prose}
	}
	// Port -1 lets the kernel choose. The user is ignored unless we are root.
	memcached := installed("memcached -l 127.0.0.1 -p -1 -U 0 -u root -t {threads}", 0)
	memcached.isMemcached = true
	all = append(all,
		installed("pigz -n -c -p {threads}", 16<<20),
		installed("pbzip2 -c -b1 -p{threads}", 12<<20),
		installed("xz -c -1 --block-size=256KiB -T {threads}", 12<<20),
		memcached)
	return append(all, bugs...), cmp.Or(err, bugsErr)
}

// compiler finds the program that builds the workload.
func (w Workload) compiler() (string, error) {
	language, variable, names := "C", "CC", []string{"gcc", "cc", "clang"}
	if path.Ext(w.source) == ".cc" {
		language, variable, names = "C++", "CXX", []string{"g++", "c++", "clang++"}
	}
	wanted := cmp.Or(os.Getenv(variable), names[0])
	if wanted != names[0] {
		names = []string{wanted}
	}
	for _, name := range names {
		if found, err := exec.LookPath(name); err == nil {
			return filepath.Abs(found)
		}
	}
	return "", fmt.Errorf("no %s compiler is there to build it: install %s, or name one in $%s", language, wanted, variable)
}

// Build compiles one of Workloads or Bugs in dir with -O2 -g, and with a sanitizer unless
// that is empty. It returns the program's path.
func (w Workload) Build(ctx context.Context, dir, sanitizer string) (string, error) {
	compiler, err := w.compiler()
	if err != nil {
		return "", err
	}
	for _, name := range append([]string{w.source}, sharedHeaders...) {
		text, err := sources.ReadFile(name)
		if err == nil {
			err = os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o755)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o644)
		}
		if err != nil {
			return "", err
		}
	}
	name := w.Name
	args := []string{compiler, "-O2", "-g", "-pthread", w.source, "-lm"}
	if sanitizer != "" {
		name += "." + sanitizer
		args = append(args, "-fsanitize="+sanitizer)
	}
	_, err = process{path: compiler, args: append(args, "-o", name), dir: dir, scratch: dir}.succeed(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot be compiled: %w", err)
	}
	return filepath.Join(dir, name), nil
}

// inventProse returns size bytes that compress about as well as English does.
func inventProse(size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	words := make([][]byte, 1<<14)
	for i := range words {
		for range 2 + random.IntN(8) {
			words[i] = append(words[i], byte('a'+random.IntN(26)))
		}
		words[i] = append(words[i], " \n"[i%16/15])
	}
	choice := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	text := make([]byte, 0, size+16)
	for len(text) < size {
		text = append(text, words[choice.Uint64()]...)
	}
	return text[:size]
}
