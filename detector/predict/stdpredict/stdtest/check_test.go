package stdtest

import (
	"strings"
	"testing"
)

func TestRefusesEachKindOfBadWitness(t *testing.T) {
	trace := Parse("T1|fork(2)|\nT1|acq(m)|\nT1|w(x)|\nT1|w(y)|\nT1|rel(m)|\nT2|acq(m)|\nT2|rel(m)|\nT2|w(x)|\nT2|r(y)|\nT2|r(x)|\nT1|join(T2)|\n")
	for lines, want := range map[string]string{
		"1 6-7 2 3 8":   "",
		"6-7 1-2 3 8":   "line 6 is not",
		"1 7 2 3 8":     "line 7 is not",
		"1 1 2 3 8":     "line 1 is not",
		"1-2 6-7 3 8":   "line 6 waits",
		"1 6-9 2 3 10":  "line 9 sees",
		"1-5 11 6 7 8":  "line 11 waits",
		"1 6-8 2-3 4 8": "do not race",
		"1 6-7 2-3 4 8": "do not race",
	} {
		variable, err := trace.CheckRace(OrderOf("lines " + lines))
		if want == "" && variable != "x" || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v; want %q", lines, variable, err, want)
		}
	}
	if trace.CheckDeadlock([]int{1, 2}) == nil {
		t.Error("a wait for a thread that can go on passed as a deadlock")
	}
}
