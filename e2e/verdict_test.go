package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hardrace/internal/report"
)

// wantCoverage keeps an empty report from passing because nothing was watched.
func (p *program) wantCoverage(t *testing.T, found report.Report) {
	t.Helper()
	if (!found.Complete || len(found.Losses) > 0) && !p.has("gap") {
		t.Errorf("the report is incomplete: %+v", found.Losses)
	}
	app := module(t, found, filepath.Base(p.app))
	if app.Tracing != report.Traced || app.Functions == 0 || app.UntracedFunctions+app.UntracedAccesses > 0 && !p.has("untraced") {
		t.Errorf("the program was not wholly traced: %+v", app)
	}
}

func module(t *testing.T, found report.Report, name string) report.Module {
	t.Helper()
	i := slices.IndexFunc(found.Modules, func(m report.Module) bool { return m.Name == name })
	if i < 0 {
		t.Fatalf("the report has no module %s: %+v", name, found.Modules)
	}
	return found.Modules[i]
}

// wantRaces checks that the report has the marked races and no other.
func (p *program) wantRaces(sh shell, s scenario, found report.Report) {
	sh.Helper()
	v := verdict{sh, p, s}
	missing := map[[2]int]string{}
	for name, l := range p.labels {
		for _, first := range l.first {
			for _, second := range l.second {
				if s.racy {
					missing[[2]int{first, second}] = name
				}
			}
		}
	}
	marked := maps.Clone(missing)
	for _, race := range found.Races {
		first, second := race.Accesses[0], race.Accesses[1]
		lines := [2]int{v.line(first), v.line(second)}
		if marked[lines] == "" {
			first, second, lines = second, first, [2]int{lines[1], lines[0]}
		}
		name := marked[lines]
		if name == "" {
			sh.Errorf("false report on %+v\n  %s\n  %s", race.Memory.Kind, describe(first), describe(second))
			continue
		}
		delete(missing, lines)
		if sh.samples() {
			continue // stacks may be short, and allocations unseen
		}
		v.wantAccess(name, "first", first)
		v.wantAccess(name, "second", second)
		v.wantMemory(name, race.Memory)
	}
	if p.has("gap") && !found.Complete {
		return
	}
	for lines, name := range missing {
		complain := sh.Errorf
		if sh.samples() {
			complain = sh.Logf
		}
		complain("missed the race %q between lines %d and %d", name, lines[0], lines[1])
	}
}

func describe(access report.Access) string {
	text := fmt.Sprintf("%s of %d by thread %d %s", access.Kind, access.Size, access.Thread, access.Via)
	for _, f := range access.Stack[:min(len(access.Stack), 5)] {
		text += fmt.Sprintf(" < %s %s:%d (%s+%#x)", f.Function, filepath.Base(f.File), f.Line, f.Module, f.Offset)
	}
	return text
}

// verdict compares one run's races with the case's details.
type verdict struct {
	sh       shell
	program  *program
	scenario scenario
}

func (v verdict) line(access report.Access) int {
	if frames := v.ownFrames(access.Stack); len(frames) > 0 {
		return frames[0].Line
	}
	return 0
}

var addr2lineFrame = regexp.MustCompile(`(?m)^(.+)\n(.+):(\d+)`)

// ownFrames returns the frames that lie in the case's file. Those of a stripped
// module are looked up as a user would, with addr2line and the unstripped file.
func (v verdict) ownFrames(stack []report.Frame) []report.Frame {
	var frames []report.Frame
	for _, frame := range stack {
		unstripped := v.program.unstripped[frame.Module]
		if unstripped == "" {
			frames = append(frames, frame)
			continue
		}
		place := [2]string{unstripped, fmt.Sprintf("%#x", frame.Offset)}
		names, known := v.program.lookedUp[place]
		if !known {
			names = v.sh.succeed("addr2line", "-Cfie", place[0], place[1])
			v.program.lookedUp[place] = names
		}
		for _, parts := range addr2lineFrame.FindAllStringSubmatch(names, -1) {
			function, _, _ := strings.Cut(parts[1], "(")
			line, err := strconv.Atoi(parts[3])
			must(v.sh.T, err)
			frames = append(frames, report.Frame{Function: function, File: parts[2], Line: line})
		}
	}
	return slices.DeleteFunc(frames, func(f report.Frame) bool { return filepath.Clean(f.File) != v.program.source })
}

func (v verdict) wantAccess(label, part string, access report.Access) {
	v.sh.Helper()
	var locks []string
	for _, lock := range access.Locks {
		locks = append(locks, lock.Name)
	}
	v.wantDetails(label, part, map[string]string{
		"kind": string(access.Kind), "size": fmt.Sprint(access.Size), "thread": fmt.Sprint(access.Thread),
		"via": access.Via, "locks": strings.Join(locks, ","),
	}, map[string]*report.Origin{"stack": {Place: access.Place}, "created": access.Created})
}

func (v verdict) wantMemory(label string, memory report.Memory) {
	v.sh.Helper()
	v.wantDetails(label, "memory", map[string]string{
		"kind": string(memory.Kind), "name": memory.Name, "size": fmt.Sprint(memory.Size), "offset": fmt.Sprint(memory.Offset),
	}, map[string]*report.Origin{"allocated": memory.Allocated})
}

func (v verdict) wantDetails(label, part string, values map[string]string, stacks map[string]*report.Origin) {
	v.sh.Helper()
	details := v.program.labels[label].details[part]
	for key, want := range details {
		// A stripped file names no variable.
		if len(v.program.unstripped) > 0 && (key == "locks" || details["kind"] == string(report.Global) && key != "kind") {
			continue
		}
		want = strings.ReplaceAll(want, "$form", v.scenario.form)
		if origin := stacks[key]; origin != nil {
			if frames := v.ownFrames(origin.Stack); !v.isStack(frames, strings.Split(want, ",")) {
				v.sh.Errorf("%s.%s: %s is not %s: %s", label, part, key, want, describeFrames(frames))
			}
		} else if got, known := values[key]; !known || got != want {
			v.sh.Errorf("%s.%s: %s is %q, want %q", label, part, key, got, want)
		}
	}
}

// isStack takes a function without its qualifiers, which only some debug
// information has.
func (v verdict) isStack(frames []report.Frame, want []string) bool {
	if len(frames) != len(want) {
		return false
	}
	for i, frame := range frames {
		name, indirect := strings.CutPrefix(want[i], "*")
		if !strings.HasSuffix("::"+frame.Function, "::"+name) {
			return false
		}
		if !indirect && i+1 < len(frames) && !strings.Contains(v.program.lines[max(frames[i+1].Line-1, 0)], name) {
			return false
		}
	}
	return true
}

func describeFrames(frames []report.Frame) (text string) {
	for _, frame := range frames {
		text += fmt.Sprintf(" %s:%d", frame.Function, frame.Line)
	}
	return text
}
