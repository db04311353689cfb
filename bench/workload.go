// Package bench measures what hardrace costs, beside other race detectors.
// docs/bench.md describes the method; package present shows the results.
package bench

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Workload is a program to measure.
type Workload struct {
	Name, Group string
	// Command starts with the program. Its arguments, Stdin and Input may hold placeholders.
	Command []string
	// Sanitized is the same program built with -fsanitize=thread, if there is one.
	Sanitized string
	Dir       string
	// Standard input is the file Stdin, or else the text Input.
	Stdin, Input string
	// Ignore matches the lines of output that are not compared.
	Ignore []*regexp.Regexp

	source      string // the embedded file, for a program that has to be built
	prose       int    // bytes of invented text to read at scale 1
	isMemcached bool
}

// Choose keeps the workloads that are named or in a named group, or all if there are no names.
func Choose(all []Workload, names []string) ([]Workload, error) {
	var known, groups []string
	var chosen []Workload
	for _, w := range all {
		known, groups = append(known, w.Name), append(groups, w.Group)
		if len(names) == 0 || slices.Contains(names, w.Name) || slices.Contains(names, w.Group) {
			chosen = append(chosen, w)
		}
	}
	known = append(known, slices.Compact(groups)...)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no workload is called %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// Size is how large a run is.
type Size struct {
	Threads int     `json:"threads"`
	Scale   float64 `json:"scale"`
}

var placeholder = regexp.MustCompile(`\{(?:threads|scale|scale\*(\d{1,15}))\}`)

func (s Size) times(amount float64) int { return int(max(1, math.Round(amount*s.Scale))) }

// expand replaces {threads}, {scale} and {scale*N}.
func (s Size) expand(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		switch found {
		case "{threads}":
			return strconv.Itoa(s.Threads)
		case "{scale}":
			return strconv.FormatFloat(s.Scale, 'f', -1, 64)
		}
		amount, _ := strconv.ParseFloat(placeholder.FindStringSubmatch(found)[1], 64)
		return strconv.Itoa(s.times(amount))
	})
}

// fit zeroes the parts of a size on which the workload does not depend.
func (w Workload) fit(size Size) Size {
	text := strings.Join(append([]string{w.Stdin, w.Input}, w.Command[1:]...), " ")
	found := strings.Join(placeholder.FindAllString(text, -1), "")
	if !strings.Contains(found, "threads") {
		size.Threads = 0
	}
	if !strings.Contains(found, "scale") && w.prose == 0 && !w.isMemcached {
		size.Scale = 0
	}
	return size
}
