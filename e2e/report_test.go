package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"hardrace/internal/report"
)

func TestTextReport(t *testing.T) {
	d := deploy(t)
	d.behave(racyRun)
	detected, run := d.hardrace("detect", "hardrace-traces"), d.hardrace("run", "--", d.app, "plain", "racy")
	if detected.status != report.StatusFound || run.status != report.StatusFound || run.stdout != "2\n" || detected.stderr != "" {
		t.Errorf("detect: %s\nrun: %s", detected, run)
	}
	for _, text := range []string{detected.stdout, run.stderr} {
		wantWords(t, text, "balance", "write of 4 bytes", "subject.c:", "deposit", "teller", "thread 1", "thread 2", "main", "1 data race")
		if strings.Contains(text, "\x1b") {
			t.Errorf("colour off a terminal: %q", text)
		}
	}
}

// The other tests read reports through the tool's own types; this one pins the names.
func TestJSONNames(t *testing.T) {
	d := deploy(t)
	d.hardrace("run", "--format", "json", "--output", "clean.json", "--", d.app)
	var clean map[string]json.RawMessage
	must(t, json.Unmarshal(readFile(t, d.path("clean.json")), &clean))
	for name, want := range map[string]string{
		"version": "1", "complete": "true", "exit_status": "0", "races": "[]", "deadlocks": "[]", "pruned": "[]", "failures": "[]",
	} {
		if got := string(clean[name]); got != want {
			t.Errorf("%s is %q, want %s", name, got, want)
		}
	}
	racy := d.hardrace("run", "--format", "json", "--", d.app, "plain", "racy").stderr
	wantWords(t, racy, `"id"`, `"accesses"`, `"kind"`, `"size"`, `"thread"`, `"stack"`, `"function"`, `"file"`, `"line"`, `"module"`, `"offset"`)
}

func TestInstrumentSummary(t *testing.T) {
	d := deploy(t)
	count := func(flags ...string) (summary struct {
		Accesses, Probes int
		Untraced         *int `json:"untraced_functions"`
	},
	) {
		text := d.succeed(append([]string{tool(t), "instrument", d.app, "-o", d.traced, "--format", "json"}, flags...)...)
		must(t, json.Unmarshal([]byte(text), &summary))
		return summary
	}
	pruned, all := count(), count("--no-prune")
	if pruned.Probes == 0 || pruned.Probes >= all.Probes || pruned.Accesses != all.Accesses || pruned.Untraced == nil {
		t.Errorf("by default %+v, with --no-prune %+v", pruned, all)
	}
}

func TestRaceHasOneStableID(t *testing.T) {
	t.Parallel()
	ids := map[string]int{}
	for _, level := range []string{"-O0", "-O2"} {
		_, found := newShell(t).underRun(compileProgram(t, "programs/subject.c", level).app, "plain", "racy")
		for _, race := range found.Races {
			ids[race.ID]++
		}
	}
	if len(ids) != 1 {
		t.Errorf("two builds of one race have the ids %v", ids)
	}
}

func TestRunPassesEverythingOn(t *testing.T) {
	d := deploy(t)
	sh := d.with("PATH=" + filepath.Dir(d.app) + ":/usr/bin:/bin")
	sh.stdin = "some\ninput"
	got, _ := sh.underRun("app", "echo", "ordered", "--format", "", "two words")
	wantSame(t, got, outcome{"2\napp\necho\nordered\n--format\n\ntwo words\n", sh.stdin, 5})
}

func TestShowPrunedNamesSenderAndReceiver(t *testing.T) {
	t.Parallel()
	run := newShell(t).hardrace("run", "--show-pruned", "--", compileProgram(t, "programs/handover.c").app)
	if run.status != 0 {
		t.Fatal(run)
	}
	wantWords(t, run.stderr, "Pruned 1 of 1 on global mailbox", "pruned as address-transfer",
		"sent: write of 8 bytes at handover.c:10 by thread 1", "received: read of 8 bytes at handover.c:16 by thread 2")
}
