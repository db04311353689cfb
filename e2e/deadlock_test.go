package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/report"
)

// outlineOf has, for each thread, its innermost function and what it waits for. Those of the cycle are marked.
func outlineOf(deadlock report.Deadlock) string {
	var parts []string
	for _, waiter := range deadlock.Threads {
		function, mark := "", ""
		if len(waiter.Stack) > 0 {
			function = waiter.Stack[0].Function
		}
		if slices.Contains(deadlock.Cycle, waiter.Thread) {
			mark = "*"
		}
		parts = append(parts, fmt.Sprintf("%s%s:%s:%s", mark, function, waiter.WaitsFor, waiter.Name))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func TestDeadlocksUnderRun(t *testing.T) {
	t.Parallel()
	const inversion = "*backwards:lock:left *forwards:lock:right"
	cases := map[string]string{
		"inversion": inversion + " invert:thread:", "swapped": inversion + " main:thread:", "child": inversion + " invert:thread:",
		"bystander": inversion, "interrupted": inversion, "abandoned": inversion,
		"relock": "*locks:lock:left", "spin": "*main:lock:spin", "rwlock": "*main:lock:table *reads_then_locks:lock:left",
		"join": "*locks:lock:left *main:thread:", "ended": ":ended: locks:lock:left", "semaphore": "main:semaphore:posts",
		"barrier": "main:barrier:both", "condition": "main:condition:ready", "futex": "main:futex:word",
		"woken": "*main:lock:right *signals_then_locks:lock:left",
		"timed": "", "unlocked": "", "handler": "", "timer": "", "shared": "", "refused": "",
	}
	app := compileProgram(t, "programs/stuck.c").app
	newShell(t).underRun(app) // fills the cache
	// Nearly all of the time is spent asleep, so all start at once.
	running := map[string]*process{}
	for name := range cases {
		s := newShell(t)
		running[name] = s.start(append(s.runArgs(), app, name)...)
	}
	ids := map[string]string{}
	for name, want := range cases {
		result, found := running[name].shell.finishRun(running[name])
		var got []string
		for _, deadlock := range found.Deadlocks {
			got, ids[name] = append(got, outlineOf(deadlock)), deadlock.ID
		}
		if strings.Join(got, "\n") != want || !found.Complete || want == "" && (result.status != 0 || result.stdout != "done\n") {
			t.Errorf("%s: deadlocks %q, want %q; losses %v; %s", name, got, want, found.Losses, result)
		}
	}
	if ids["inversion"] != ids["swapped"] || ids["inversion"] != ids["child"] || ids["inversion"] == ids["rwlock"] {
		t.Errorf("ids do not follow the places: %v", ids)
	}
}

func TestDeadlockInStoredTrace(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.succeed(s.instrument(compileProgram(t, "programs/stuck.c").app), "abandoned")
	if found := s.detect(); len(found.Deadlocks) != 1 || len(found.Deadlocks[0].Cycle) != 2 {
		t.Errorf("deadlocks = %+v", found.Deadlocks)
	}
}
