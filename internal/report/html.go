package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"

	"hardrace/internal/terminal"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// contextLines is how much source is shown on each side of an access.
const contextLines = 3

// page and the types below are what page.html shows.
type page struct {
	Verdict string
	Details []string
	Found   bool
	Gaps    []gap
	Entries []pageEntry
	// Deadlocks have a side for each thread.
	Deadlocks []pageEntry

	Style  template.CSS
	Script template.JS
	Policy string
}

type pageEntry struct {
	ID, Memory, Why string
	Remarks         []string
	Sides           []pageSide
	Allocation      *pageEvent
	IsPruned        bool
	IsOrdered       bool
	IsPotential     bool
}

type pageSide struct {
	Title, Thread, Role string
	Frames              []pageFrame
	// Events are in the thread's own order, and end before Access.
	Events []pageEvent
	Access pageEvent
}

type pageEvent struct {
	Text, Where string
	Frames      []pageFrame
}

type pageFrame struct {
	Name, Where, Remark string
	Lines               []pageLine
}

type pageLine struct {
	Number  int
	Text    string
	Current bool
}

func (r *Report) writeHTML(w io.Writer) error {
	p := page{
		Verdict: r.verdict(), Details: r.details(), Found: len(r.Races)+len(r.Deadlocks) > 0, Gaps: r.gaps(),
		Style: template.CSS(pageStyle), Script: template.JS(pageScript),
		Policy: fmt.Sprintf("default-src 'none'; base-uri 'none'; style-src %s; script-src %s", policyHash(pageStyle), policyHash(pageScript)),
	}
	for _, race := range r.Races {
		p.Entries = append(p.Entries, newPageEntry(race, r))
	}
	for _, race := range r.Potential {
		entry := newPageEntry(race, r)
		entry.IsPotential, entry.Why = true, whyPotential
		p.Entries = append(p.Entries, entry)
	}
	for _, pruned := range r.shownPruned() {
		entry := newPageEntry(pruned.Race, r)
		entry.IsPruned, entry.IsOrdered, entry.Why = true, pruned.Reason != Suppressed, pruned.why()
		entry.IsPotential = pruned.Potential
		for i, role := range pruned.roles() {
			entry.Sides[i].Role = role
		}
		p.Entries = append(p.Entries, entry)
	}
	for _, deadlock := range r.Deadlocks {
		p.Deadlocks = append(p.Deadlocks, newPageDeadlock(deadlock, r))
	}
	for _, pruned := range r.shownPrunedDeadlocks() {
		entry := newPageDeadlock(pruned.Deadlock, r)
		entry.IsPruned, entry.Why = true, pruned.asPruned().why()
		p.Deadlocks = append(p.Deadlocks, entry)
	}
	// The template escapes markup; "text" also spells out what would hide or reorder a name.
	parsed, err := template.New("page").Funcs(template.FuncMap{"text": terminal.Escape}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return parsed.Execute(w, p)
}

func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func newPageEntry(race Race, r *Report) pageEntry {
	entry := pageEntry{ID: race.ID, Memory: race.Memory.describe(), Remarks: race.remarks(r)}
	if allocation, known := race.allocation(); known {
		entry.Allocation = new(newPageEvent(allocation))
	}
	for _, access := range race.Accesses {
		side := pageSide{
			Title: access.sentence(), Thread: access.who(), Frames: pageFrames(access.Stack),
			Access: pageEvent{Text: access.action(), Where: access.brief()},
		}
		for _, event := range append(access.creation(), access.lockings()...) {
			side.Events = append(side.Events, newPageEvent(event))
		}
		entry.Sides = append(entry.Sides, side)
	}
	return entry
}

func newPageDeadlock(deadlock Deadlock, r *Report) pageEntry {
	entry := pageEntry{ID: deadlock.ID, Memory: deadlock.describe(), Remarks: deadlock.remarks(r)}
	for i, sentence := range deadlock.sentences() {
		side := pageSide{Title: sentence, Frames: pageFrames(deadlock.Threads[i].Stack)}
		for _, event := range deadlock.Threads[i].background() {
			side.Events = append(side.Events, newPageEvent(event))
		}
		entry.Sides = append(entry.Sides, side)
	}
	return entry
}

func newPageEvent(event note) pageEvent {
	return pageEvent{event.sentence(), event.brief(), pageFrames(event.Stack)}
}

func pageFrames(stack []Frame) []pageFrame {
	var frames []pageFrame
	for frame, remark := range distinctFrames(stack) {
		shown := pageFrame{Name: frame.name(), Where: frame.where(), Remark: strings.TrimSpace(remark)}
		context := 0
		if frame.Source != "" {
			context = contextLines
		}
		if frame.text.line(frame.Line) != "" {
			for number := max(frame.Line-context, 1); number <= min(frame.Line+context, len(frame.text.lines)); number++ {
				shown.Lines = append(shown.Lines, pageLine{number, frame.text.line(number), number == frame.Line})
			}
		}
		frames = append(frames, shown)
	}
	return frames
}
