package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hardrace/internal/report"
)

const missedStatus = 5

// predictMissed returns the report, and how the command ended.
func (s shell) predictMissed(args ...string) (found report.Report, result outcome) {
	s.Helper()
	result = s.hardrace(append([]string{"predict", "--format", "json", "-o", "report.json"}, args...)...)
	if err := json.Unmarshal(readFile(s.T, s.path("report.json")), &found); err != nil {
		s.Fatalf("%v: %s", err, result)
	}
	return found, result
}

// onlyWitness takes the input away afterwards, since the witness has it.
func (s *shell) onlyWitness(app, input string) string {
	s.Helper()
	s.stdin = input
	found, result := s.predictMissed("--", app)
	entries := found.Entries()
	if result.status != report.StatusFound || result.stdout != input+" is over\n" || len(entries) != 1 || entries[0].Unconfirmed || !found.Complete {
		s.Fatalf("got %+v: %s", entries, result)
	}
	s.stdin = ""
	return entries[0].Witness
}

func wantEnding(t *testing.T, result outcome, status int, words ...string) {
	t.Helper()
	if result.status != status || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(result.stdout+result.stderr, word) }) {
		t.Errorf("want status %d and %q, got %d:\n%s%s", status, words, result.status, result.stdout, result.stderr)
	}
}

func TestReplay(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "programs/missed.c").app, newShell(t)
	race, deadlock := sh.with("TOKEN=secret"), sh
	witness := race.onlyWitness(app, "race")
	if text := readFile(t, sh.path(witness)); bytes.Contains(text, []byte("secret")) {
		t.Errorf("the witness has the environment:\n%s", text)
	}
	wantEnding(t, sh.hardrace("replay", witness), report.StatusFound, "race is over", "table[index] = value", " reproduced")
	wantEnding(t, sh.hardrace("replay", deadlock.onlyWitness(app, "deadlock")), report.StatusFound, "cycle of 2 threads", " reproduced")
	wantEnding(t, sh.with("MISSED_REFUSES=1").hardrace("replay", witness), report.StatusIncomplete, "not reproduced", "left its schedule")

	must(t, os.WriteFile(sh.path("rules"), []byte("race:put\n"), 0o644))
	wantEnding(t, sh.hardrace("replay", "--suppressions", "rules", witness), missedStatus, "suppressed")

	must(t, os.WriteFile(sh.path("cut"), readFile(t, sh.path(witness))[:200], 0o644))
	wantRefusal(t, sh.hardrace("replay", "cut"), "cut", "damaged")

	must(t, os.Rename(app, sh.path("moved")))
	wantRefusal(t, sh.hardrace("replay", witness), witness, "-- APP")
	wantEnding(t, sh.hardrace("replay", witness, "--", "./moved"), report.StatusFound, " reproduced")

	must(t, os.Rename(compileProgram(t, "programs/missed.c", "-O1").app, app))
	wantRefusal(t, sh.hardrace("replay", witness), witness, "another build")
}

func TestReplayInGDB(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"-O0", "-O2"} {
		app, sh := compileProgram(t, "programs/missed.c", level).app, newShell(t)
		race, deadlock := sh.onlyWitness(app, "race"), sh.onlyWitness(app, "deadlock")
		sh.stdin = "backtrace\nprint index\nprint table[index] == value\ncontinue\n"
		result := sh.hardrace("replay", "--gdb", "--gdb-arg=-nx", "-o", os.DevNull, race)
		wantEnding(t, result, report.StatusFound, "stopped before the racing access", "\ttable[index] = value;", " in race (", "$1 = 5", "$2 = 0", "exited with code 05")
		result = sh.hardrace("replay", "-o", os.DevNull, "--gdb-arg=-nx", "--gdb-arg=-batch", "--gdb-arg=-ex", "--gdb-arg=thread apply all backtrace", deadlock)
		wantEnding(t, result, report.StatusFound, "stopped at the deadlock", "\tpthread_mutex_lock(&locks[is_late == NULL]);", " in main (")
	}
}

func TestPredictSaysWhatItLeftOpen(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "programs/missed.c").app, newShell(t)
	sh.stdin = "nothing"
	if found, result := sh.predictMissed("--", app); result.status != 0 || !found.Complete || *found.ExitStatus != missedStatus {
		t.Errorf("a sound program: %s", result)
	}
	sh.stdin = "race"
	wantEnding(t, sh.hardrace("predict", "--max-time", "1ns", "--", app), report.StatusIncomplete, "--max-time")
	must(t, os.WriteFile(sh.path("once"), nil, 0o644))
	wantEnding(t, sh.hardrace("predict", "--", app, "once"), report.StatusIncomplete, "ran another way")
	if _, err := os.Stat(sh.path("hardrace-witnesses")); err == nil {
		t.Error("there is a folder for no witnesses")
	}
	wantRefusal(t, sh.hardrace("predict", "--witnesses", "report.json", "--", app), "report.json")
}

func TestPredictWithInputThatNeverEnds(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "programs/missed.c").app, newShell(t)
	sh.succeed("mkfifo", "input")
	input, err := os.OpenFile(sh.path("input"), os.O_RDWR, 0)
	must(t, err)
	defer func() { _ = input.Close() }()
	command := []string{"sh", "-c", `exec "$0" predict -- "$1" <input >output`, tool(t), app}
	_, err = input.WriteString("race\n")
	must(t, err)
	wantEnding(t, sh.run(command...), report.StatusFound, "1 confirmed")

	_, err = input.WriteString("forever\n")
	must(t, err)
	p := sh.start(command...)
	for p.ctx.Err() == nil && !bytes.Contains(readFile(t, sh.path("output")), []byte("forever")) {
		time.Sleep(10 * time.Millisecond)
	}
	must(t, p.Process.Signal(syscall.SIGTERM))
	wantEnding(t, p.wait(), report.StatusIncomplete, "interrupted")
	if err := syscall.Kill(-p.Process.Pid, 0); err == nil {
		t.Error("a process was left")
	}
}

func TestPredictFromStoredTrace(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "programs/missed.c").app, newShell(t)
	sh.stdin = "deadlock"
	sh.with("MISSED_SLEEPS=1").run(sh.instrument(app))
	found, result := sh.predictMissed("hardrace-traces")
	if result.status != report.StatusFound || len(found.Deadlocks) != 1 || !found.Deadlocks[0].Unconfirmed {
		t.Fatalf("got %+v: %s", found.Deadlocks, result)
	}
	wantRefusal(t, sh.hardrace("replay", found.Deadlocks[0].Witness), "no command")
	wantEnding(t, sh.with("MISSED_SLEEPS=1").hardrace("replay", found.Deadlocks[0].Witness, "--", app), report.StatusFound, " reproduced")
}

func TestDeadlockThatTheProcessLeavesBehind(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "programs/missed.c").app, newShell(t).with("MISSED_LEAVES=1")
	sh.stdin = "deadlock"
	found, result := sh.predictMissed("--", app)
	if len(found.Deadlocks) != 1 {
		t.Fatalf("got %+v: %s", found.Deadlocks, result)
	}
	result = sh.hardrace("replay", "--gdb-arg=-nx", "--gdb-arg=-batch", found.Deadlocks[0].Witness)
	wantEnding(t, result, report.StatusFound, "stopped at the deadlock", " in invert (")
}
