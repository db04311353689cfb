package stdpredict

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hardrace/detector/predict/order"
)

// expand takes a thread's number and its ops between semicolons. Each op is its own location.
func expand(short string) string {
	var text strings.Builder
	for turn := range strings.SplitSeq(short, ";") {
		words := strings.Fields(turn)
		for _, op := range words[1:] {
			fmt.Fprintf(&text, "T%s|%s|%[1]s:%[2]s\n", words[0], op)
		}
	}
	return text.String()
}

const (
	reversal = "1 acq(m) w(x) rel(m); 2 acq(m) rel(m) w(x)"
	forward  = "1 acq(a) acq(b) rel(b) rel(a)"
	backward = "2 acq(b) acq(a) rel(a) rel(b)"
)

func TestSmallTraces(t *testing.T) {
	for short, want := range map[string]string{
		reversal: "race on x between T1 at line 2 and T2 at line 6",
		"1 w(x) acq(m) w(ready) rel(m); 2 acq(m) r(ready) rel(m) w(x)": "",
		"1 w(x) fork(2); 2 w(x); 1 join(2) w(x)":                       "",
		"1 acq(m) acq(m) rel(m) w(x) rel(m); 2 acq(m) w(x) rel(m)":     "",

		forward + ";" + backward:                                            "deadlock of T1 at line 2 and T2 at line 6",
		forward + "; 2 join(1);" + backward:                                 "",
		forward + " w(done); 2 r(done);" + backward:                         "race on done between T1 at line 5 and T2 at line 6",
		"1 acq(g);" + forward + " rel(g); 2 acq(g);" + backward + " rel(g)": "",
		"2 acq(m) rel(m); 1 acq(m) join(2) rel(m)":                          "deadlock of T2 at line 1 and T1 at line 4",
		"1 acq(a); 2 acq(b) req(a); 1 req(b)":                               "deadlock of T2 at line 3 and T1 at line 4",
		forward + "; 2 acq(b) acq(c) rel(c) rel(b); 3 acq(c) acq(a) rel(a)": "deadlock of T1 at line 2 and T2 at line 6 and T3 at line 10",
	} {
		text := expand(short)
		result := Predict(parse(t, text))
		checked(t, text, result)
		var got []string
		for _, w := range slices.Concat(result.Races, result.Deadlocks) {
			got = append(got, w.Description)
		}
		if strings.Join(got, "; ") != want || result.Limits != nil {
			t.Errorf("%s: got %q with limits %q, want %q", short, got, result.Limits, want)
		}
	}
}

func TestLimitsAreNamed(t *testing.T) {
	trace := parse(t, expand(reversal))
	for want, result := range map[string]Result{
		reasonHard:  predictWithin(trace, order.Limits{Work: 1}, baseWork),
		reasonSpent: predictWithin(trace, order.DefaultLimits, 0),
	} {
		if len(result.Races) > 0 || !slices.Equal(result.Limits, []string{want}) {
			t.Errorf("got %d races and limits %q, want only %q", len(result.Races), result.Limits, want)
		}
	}
}

// repeated is a program's loop, with one race and one deadlock.
func repeated(times int) string {
	return strings.Repeat(expand(reversal+";"+forward+";"+backward+"; 1 acq(g) r(n) w(n) rel(g); 2 acq(g) r(n) w(n) rel(g)"), times)
}

func TestALoopIsReportedOnce(t *testing.T) {
	text := repeated(2000)
	result := Predict(parse(t, text))
	checked(t, text, result)
	if len(result.Races) != 1 || len(result.Deadlocks) != 1 || result.Candidates != 2 || result.Limits != nil {
		t.Errorf("got %d races, %d deadlocks, %d candidates, limits %q", len(result.Races), len(result.Deadlocks), result.Candidates, result.Limits)
	}
}

func BenchmarkPredict(b *testing.B) {
	trace := parse(b, repeated(62_500)) // a million events on locks
	for b.Loop() {
		Predict(trace)
	}
}
