package bundle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// SystemLoader is the only loader that is asked. The one that a file names
// could be any program.
const SystemLoader = "/lib64/ld-linux-x86-64.so.2"

// loaderTimeout ends a search that has met a FIFO or a dead network mount.
const loaderTimeout = 30 * time.Second

// loaded is a library as the loader would find it.
type loaded struct {
	Name      string // as it was first asked for
	Path      string // empty if it was not found
	Preloaded bool
}

// askLoader returns the libraries that the file at the absolute path starts
// with, in the order in which symbols are looked up. As under ldd, none of
// their code runs.
func askLoader(path, preload string) ([]loaded, error) {
	ctx, cancel := context.WithTimeout(context.Background(), loaderTimeout)
	defer cancel()
	loader := exec.CommandContext(ctx, SystemLoader, path)
	loader.Env = []string{"LD_TRACE_LOADED_OBJECTS=1", "LD_PRELOAD=" + preload}
	for _, name := range []string{"LD_LIBRARY_PATH", "GLIBC_TUNABLES"} {
		loader.Env = append(loader.Env, name+"="+os.Getenv(name))
	}
	var complaint bytes.Buffer
	loader.Stderr = &complaint
	listing, err := loader.Output()
	if err != nil {
		cause, _, _ := strings.Cut(strings.TrimPrefix(complaint.String(), path+": "), "\n")
		return nil, fmt.Errorf("%s: the loader cannot list its libraries (%s); check that it runs here, or use --libs none",
			path, cmp.Or(cause, err.Error()))
	}
	everyProgram, _ := os.ReadFile("/etc/ld.so.preload")
	preloads := strings.FieldsFunc(preload+" "+string(everyProgram), func(r rune) bool { return strings.ContainsRune(": \t\n", r) })
	return parseListing(string(listing), preloads), nil
}

var listingLine = regexp.MustCompile(`(?s)\t(.*?)(?: => not found| \(0x[0-9a-f]+\))\n`)

func parseListing(listing string, preloads []string) (libraries []loaded) {
	for _, line := range listingLine.FindAllStringSubmatch(listing, -1) {
		name, path, searched := strings.Cut(line[1], " => ")
		if !searched && !strings.HasSuffix(line[0], " => not found\n") {
			path = name
		}
		if name != "linux-vdso.so.1" {
			libraries = append(libraries, loaded{Name: name, Path: path, Preloaded: slices.Contains(preloads, name)})
		}
	}
	return libraries
}

// LibrariesOf returns the paths of the libraries that a program starts with, as far as the loader finds them.
func LibrariesOf(path string) (paths []string) {
	resolved, unresolved := resolve(path)
	if outline, err := readOutline(path); err != nil || unresolved != nil || !outline.canList() {
		return nil
	}
	listing, _ := askLoader(resolved, os.Getenv("LD_PRELOAD"))
	for _, l := range listing {
		if l.Path != "" {
			paths = append(paths, l.Path)
		}
	}
	return paths
}
