package report_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/symbols"
	"hardrace/internal/symbols/symbolstest"
	"hardrace/internal/trace"
)

const (
	loadBase   = 0x5555_0000_0000
	moduleSize = 1 << 20
	heapBlock  = 0x7f00_0000_1000
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// bank is testdata/bank.c, compiled as if in a given directory.
type bank struct {
	symbolstest.Program
	t     *testing.T
	table *symbols.Table
	lines []string
}

func newBank(t *testing.T, directory string) *bank {
	t.Helper()
	source, err := os.ReadFile("testdata/bank.c")
	if err != nil {
		t.Fatal(err)
	}
	program := symbolstest.Compile(t, "gcc", "-g", "-O0", "-fdebug-prefix-map=testdata="+directory, "testdata/bank.c")
	program.Base, program.Start, program.End = loadBase, loadBase, loadBase+moduleSize
	program.Manifest.Functions = 12
	return &bank{program, t, program.Table(t), strings.Split(string(source), "\n")}
}

// sites returns a site for each byte of function's code on the line with that comment.
func (b *bank) sites(kind trace.Kind, function, comment string, caller *trace.Site) []*trace.Site {
	b.t.Helper()
	line := 1 + slices.IndexFunc(b.lines, func(text string) bool { return strings.HasSuffix(text, "/* "+comment+" */") })
	var sites []*trace.Site
	symbol := b.Symbol(b.t, function)
	for addr := symbol.Value; addr < symbol.Value+symbol.Size; addr++ {
		if b.table.Frames(addr)[0].Line == line {
			sites = append(sites, &trace.Site{Kind: kind, Caller: caller, Location: trace.Location{Module: b.ID, Offset: addr}})
		}
	}
	if len(sites) == 0 {
		b.t.Fatalf("%s has no code at %q", function, comment)
	}
	return sites
}

func (b *bank) site(kind trace.Kind, function, comment string, caller *trace.Site) *trace.Site {
	b.t.Helper()
	return b.sites(kind, function, comment, caller)[0]
}

func (b *bank) global(name string) uint64 { return b.Base + b.Symbol(b.t, name).Value }

func (b *bank) process(races ...finding.Race) finding.Process {
	return finding.Process{Modules: []trace.Module{b.Module}, Races: races, Host: "alpha", First: noon, Last: noon.Add(time.Minute)}
}

func via(kind trace.Kind, function string, caller *trace.Site) *trace.Site {
	return &trace.Site{Kind: kind, Via: function, Caller: caller}
}

func race(addr uint64, first, second *trace.Site) finding.Race {
	return finding.Race{Addr: addr, Accesses: [2]finding.Access{
		{Site: first, Size: 4, Thread: finding.Thread{ID: 1}},
		{Site: second, Size: 4, Thread: finding.Thread{ID: 2}},
	}}
}

func build(processes ...finding.Process) *report.Report {
	return report.Build(processes, report.Options{})
}

func render(t *testing.T, r *report.Report, format report.Format, colour bool) string {
	t.Helper()
	var out strings.Builder
	if err := r.Write(&out, format, colour); err != nil {
		t.Fatal(err)
	}
	return out.String()
}
