package bench

import (
	"fmt"
	"path"
	"strings"

	"hardrace/internal/report"
)

// raceMark ends each line that takes part in a program's planted race.
const raceMark = "/* RACE */"

// Bugs returns the named programs of those that have a planted race, or all of them
// if none is named. They are built and run as Workloads are.
func Bugs(names ...string) ([]Workload, error) { return embedded("bugs", bugsGroup, names) }

func (w Workload) isBug() bool { return w.source != "" && w.Group == bugsGroup }

// Judge says whether a report on one of Bugs has the planted race, and describes
// every other race in it. Those are false, since the program has no other.
func (w Workload) Judge(found report.Report) (isFound bool, falseRaces []string) {
	text, _ := sources.ReadFile(w.source) // without it, no line is marked
	lines := strings.Split(string(text), "\n")
	for _, race := range found.Races {
		var places []string
		isPlanted := true
		for _, access := range race.Accesses {
			frame := ownFrame(access.Stack)
			file := path.Base(frame.File)
			places = append(places, fmt.Sprintf("%s at %s:%d", access.Kind, file, frame.Line))
			isPlanted = isPlanted && file == path.Base(w.source) &&
				frame.Line >= 1 && frame.Line <= len(lines) && strings.HasSuffix(lines[frame.Line-1], raceMark)
		}
		if isPlanted {
			isFound = true
		} else {
			falseRaces = append(falseRaces, strings.Join(places, " and "))
		}
	}
	return isFound, falseRaces
}

// ownFrame passes over the wrappers that a fortified libc's headers inline.
func ownFrame(stack []report.Frame) report.Frame {
	for _, frame := range stack {
		if !frame.Inlined || !strings.HasSuffix(frame.File, "_fortified.h") {
			return frame
		}
	}
	return report.Frame{}
}
