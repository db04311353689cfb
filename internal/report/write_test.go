package report_test

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

var update = flag.Bool("update", false, "rewrite the golden reports")

func checkGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("the report differs from %s; if it should, run the test with -update:\n%s", path, got)
	}
}

// sampleProcess has one race of each shape that a report describes differently.
func sampleProcess(b *bank) finding.Process {
	root := new(trace.Site)
	start, finish := b.site(trace.Call, "main", "start", root), b.site(trace.Call, "main", "finish", root)
	call := b.site(trace.Call, "worker", "call", root)
	spawn := via(trace.Spawn, "pthread_create", start)

	add := b.site(trace.Update, "deposit", "add", call)
	global := race(b.global("balance"), add, add)
	global.Accesses[0].Thread.Created, global.Accesses[1].Thread.Created = spawn, spawn
	global.Accesses[1].Locks = []finding.Lock{{Addr: b.global("mutex"), Taken: via(trace.Lock, "pthread_mutex_lock", call)}}

	copying := via(trace.Read, "memcpy", b.site(trace.Call, "audit", "audit", via(trace.Call, "pthread_once", finish)))
	recursion := b.site(trace.Call, "worker", "call", b.site(trace.Call, "worker", "call", call))
	heap := race(heapBlock+8, copying, b.site(trace.AtomicBegin, "refund", "add", recursion))
	heap.Block = &finding.Block{Addr: heapBlock, Size: 64, Site: via(trace.Alloc, "malloc", start)}
	heap.Accesses[0].Size, heap.Accesses[0].Thread.ID = 64, trace.MainThread
	heap.Accesses[0].Locks = []finding.Lock{{Addr: b.global("vault") + 8, Shared: true, Taken: via(trace.ReadLock, "pthread_rwlock_rdlock", finish)}}
	heap.Accesses[1].Thread = finding.Thread{ID: 3, Creator: 1, Created: via(trace.Spawn, "pthread_create", call)}

	stripped := &trace.Site{Kind: trace.Write, Caller: call, Location: trace.Location{Module: 2, Offset: 0x11a9}}
	stack := race(heapBlock+4096, stripped, stripped)
	stack.Block = &finding.Block{Addr: heapBlock + 4096, Size: 8192, Site: &trace.Site{Kind: trace.Stack}, Thread: 1}
	stack.Accesses[0].Thread.Created = spawn

	process := b.process(global, heap, stack)
	process.Losses = []trace.Loss{{Reason: "recording stopped at the size cap"}}
	process.Modules = append(process.Modules,
		trace.Module{ID: 2, Path: "/missing/libs/libqueue.so.1", Manifest: &trace.Manifest{
			Original: "/missing/libqueue.so.1", BuildID: "c0ffee", Functions: 80, UntracedFunctions: 2, UntracedAccesses: 5,
		}},
		trace.Module{ID: 3, Path: "/usr/lib/libplugin.so"},
		trace.Module{ID: 4, Path: "/usr/lib/libc.so.6"})
	return process
}

func TestGoldenText(t *testing.T) {
	b := newBank(t, "/src")
	r := build(sampleProcess(b), b.process())
	text := render(t, r, report.Text, false)
	checkGolden(t, "testdata/sample.txt", text)
	coloured := render(t, r, report.Text, true)
	if coloured == text || regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloured, "") != text {
		t.Errorf("colour should add escapes and nothing else:\n%q", coloured)
	}
}

func TestGoldenJSON(t *testing.T) {
	b := newBank(t, "/src")
	process := sampleProcess(b)
	process.Races = process.Races[1:2]
	r := build(process)
	r.ExitStatus = new(0)
	// What the compiler and linker choose is checked here, and masked in the file.
	if got, want := r.Races[0].Accesses[1].Stack[0].Offset, process.Races[0].Accesses[0].Site.Caller.Offset; got != want {
		t.Errorf("the call of memcpy is at %#x, want %#x", got, want)
	}
	text := strings.ReplaceAll(render(t, r, report.JSON, true), b.Manifest.BuildID, "ID")
	text = strings.ReplaceAll(text, r.Races[0].Aliases[0], "ALIAS")
	checkGolden(t, "testdata/sample.json", regexp.MustCompile(`("offset"|"address"): \d{4,}`).ReplaceAllString(text, "$1: 0"))
}

func TestEmptyReport(t *testing.T) {
	r := build(finding.Process{Host: "alpha", Last: noon})
	if got := render(t, r, report.Text, false); got != "hardrace: no data races found\n" {
		t.Errorf("text = %q", got)
	}
	const want = `{"version":1,"complete":true,"races":[],"potential":[],"deadlocks":[],"pruned":[],"failures":[],"processes":1,"losses":[],"modules":[],` +
		`"hosts":["alpha"],"first_seen":"2026-03-01T12:00:00Z","last_seen":"2026-03-01T12:00:00Z"}`
	if got := strings.Join(strings.Fields(render(t, r, report.JSON, false)), ""); got != want {
		t.Errorf("JSON = %s, want %s", got, want)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	const hostile = "a\x1b[2J\r\nforged\u009b\u202e\xff\"%s"
	b := newBank(t, "/"+hostile)
	write := via(trace.Write, hostile, b.site(trace.Call, "deposit", "add", via(trace.Call, hostile, nil)))
	process := b.process(race(b.global("balance"), write, write))
	b.Manifest.Original = "/" + hostile
	process.Modules = append(process.Modules, trace.Module{ID: 2, Path: hostile})
	process.Losses = []trace.Loss{{Reason: hostile}}
	r := build(process)

	text := render(t, r, report.Text, false)
	acts := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, acts) || strings.Contains(text, "\nforged") ||
		!strings.Contains(text, `/a\x1b[2J\r\nforged\u009b\u202e\xff"%s/bank.c:8`) {
		t.Errorf("text = %q", text)
	}
	var decoded report.Report
	if err := json.Unmarshal([]byte(render(t, r, report.JSON, false)), &decoded); err != nil {
		t.Fatal(err)
	}
	if got := decoded.Races[0].Accesses[0].Via; got != strings.ToValidUTF8(hostile, "\ufffd") {
		t.Errorf("JSON gave back %q", got)
	}
}

func TestFormatFlag(t *testing.T) {
	var format report.Format
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Var(&format, "format", "")
	if format.String() != "text" {
		t.Errorf("the default is %v", format)
	}
	if err := flags.Set("format", "json"); err != nil || format != report.JSON {
		t.Errorf("json gave %v and error %v", format, err)
	}
	if err := flags.Set("format", "yaml"); err == nil || !strings.Contains(err.Error(), "text, json") {
		t.Errorf("yaml gave error %v", err)
	}
}
