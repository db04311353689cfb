package report

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"hardrace/internal/terminal"
)

// maxNameColumn keeps one long function name from pushing every path aside.
const maxNameColumn = 40

// WriteSummary writes the text report without its races.
func (r *Report) WriteSummary(w io.Writer, colour bool) error { return r.writeText(w, colour, nil) }

func (r *Report) writeText(w io.Writer, colour bool, races []Race) error {
	p := &printer{colour: colour}
	for i, pruned := range r.shownPruned() {
		p.heading(caution, fmt.Sprintf("Pruned %d of %d", i+1, len(r.Pruned)), pruned.Race)
		p.line(plain, "  "+pruned.why())
		p.race(pruned.Race, pruned.roles(), r)
	}
	for i, race := range r.Potential {
		p.heading(caution, fmt.Sprintf("Potential race %d of %d", i+1, len(r.Potential)), race)
		p.line(plain, "  "+whyPotential)
		p.race(race, [2]string{}, r)
	}
	for i, race := range races {
		p.heading(alarm, fmt.Sprintf("Race %d of %d", i+1, len(r.Races)), race)
		p.race(race, [2]string{}, r)
	}
	for i, pruned := range r.shownPrunedDeadlocks() {
		p.deadlock(caution, fmt.Sprintf("Pruned deadlock %d of %d", i+1, len(r.PrunedDeadlocks)), pruned.Deadlock, r, pruned.asPruned().why())
	}
	for i, deadlock := range r.Deadlocks {
		p.deadlock(alarm, fmt.Sprintf("Deadlock %d of %d", i+1, len(r.Deadlocks)), deadlock, r)
	}
	for _, gap := range r.gaps() {
		p.print(caution, gap.Label+":")
		p.line(plain, " "+gap.Text)
	}
	p.summary(r)
	_, err := io.WriteString(w, p.out.String())
	return err
}

// WriteRace writes one race of the report as text, with no summary.
func (r *Report) WriteRace(w io.Writer, race Race, colour bool) error {
	p := &printer{colour: colour}
	p.heading(alarm, "Race", race)
	p.race(race, [2]string{}, r)
	_, err := io.WriteString(w, p.out.String())
	return err
}

func (p *printer) heading(tone style, title string, race Race) {
	p.print(tone, title)
	p.print(strong, " on "+race.Memory.describe())
	p.line(faint, "  [id "+race.ID+"]")
}

func (p *printer) race(race Race, roles [2]string, r *Report) {
	for _, remark := range race.remarks(r) {
		p.line(plain, "  "+remark)
	}
	p.endLine()
	for i, access := range race.Accesses {
		p.print(strong, "  "+roles[i]+access.describe())
		p.line(plain, access.actor())
		p.stack(access.Stack)
	}
	p.notes(race.notes())
}

func (p *printer) deadlock(tone style, title string, deadlock Deadlock, r *Report, remarks ...string) {
	p.print(tone, title)
	p.print(strong, " "+deadlock.describe())
	p.line(faint, "  [id "+deadlock.ID+"]")
	for _, remark := range append(remarks, deadlock.remarks(r)...) {
		p.line(plain, "  "+remark)
	}
	p.endLine()
	var notes []note
	for i, sentence := range deadlock.sentences() {
		p.line(strong, "  "+sentence)
		p.stack(deadlock.Threads[i].Stack)
		notes = append(notes, deadlock.Threads[i].background()...)
	}
	p.notes(notes)
}

func (p *printer) notes(notes []note) {
	if len(notes) > 0 {
		p.endLine()
	}
	for _, note := range notes {
		p.line(plain, "  "+note.sentence())
		p.stack(note.Stack)
	}
	p.endLine()
}

func (p *printer) stack(stack []Frame) {
	width := func(frame Frame) int { return utf8.RuneCountInString(terminal.Escape(frame.name())) }
	column := 0
	for _, frame := range stack {
		if w := width(frame); w <= maxNameColumn {
			column = max(column, w)
		}
	}
	for frame, remark := range distinctFrames(stack) {
		p.print(plain, "      "+frame.name())
		if where := frame.where(); where != "" {
			p.print(plain, strings.Repeat(" ", max(column-width(frame), 0)+2))
			p.print(source, where)
		}
		p.line(faint, remark)
		if frame.Source != "" {
			p.print(faint, fmt.Sprintf("      %6d | ", frame.Line))
			p.line(plain, frame.Source)
		}
	}
}

func (p *printer) summary(r *Report) {
	tone := good
	if len(r.Races)+len(r.Deadlocks) > 0 {
		tone = alarm
	} else if !r.Complete {
		tone = caution
	}
	p.print(plain, "hardrace: ")
	p.print(tone, r.verdict())
	for _, detail := range r.details() {
		p.print(plain, "; "+detail)
	}
	p.endLine()
}
