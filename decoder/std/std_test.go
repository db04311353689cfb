package std

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hardrace/detector"
	"hardrace/internal/finding"
)

const sample = "T1|fork(T2)|A.java:1\nT2|acq(m)|2\nT2|w(f(a|b)[0])|x|y\nT2|rel(m)|4\nT1|r(m)|5\nT1|join(T2)|2\n"

func zipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestSpellingsGiveTheSameTrace(t *testing.T) {
	want := &Trace{
		Events: []Event{{1, 0, 1, 0, Fork}, {2, 1, 0, 1, Acquire}, {3, 1, 0, 2, Write}, {4, 1, 0, 3, Release}, {5, 0, 1, 4, Read}, {6, 0, 1, 1, Join}},
		Names: finding.Names{
			Threads: []string{"T1", "T2"}, Locations: []string{"A.java:1", "2", "x|y", "4", "5"},
			Variables: []string{"f(a|b)[0]", "m"}, Locks: []string{"m"},
		},
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"plain": sample, "gzip": zipped(sample), "BOM": "\ufeff" + sample, "UTF-16": wide,
		"CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "CR": strings.ReplaceAll(sample, "\n", "\r"),
		"no last newline": strings.TrimSpace(sample), "blank lines and comments": sample + "\n \t\n# end\n",
		"bare numbers": strings.ReplaceAll(sample, "(T2)", "(2)"),
		"letter case":  strings.NewReplacer("acq", "ACQ", "w(", "W(", "r(m", "Read(m").Replace(sample),
		"spaces":       strings.NewReplacer("T2|", " T2 | ", "(m)|", " ( m ) | ").Replace(sample),
	} {
		path := filepath.Join(t.TempDir(), "trace")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadFile(path); !Is(path) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: recognised: %v; got %+v, %v", name, Is(path), got, err)
		}
	}
}

func TestInnerHoldsAndHarmlessOpsAreOther(t *testing.T) {
	got, err := Parse(strings.NewReader("1|begin|1\n1|req(m)|2\n1|acq(m)|3\n\n1|req(m)|4\n1|acq(m)|5\n1|branch()|6\n1|rel(m)|7\n1|rel(m)|8\n1|end(f)"))
	if err != nil {
		t.Fatal(err)
	}
	var ops []Op
	for _, e := range got.Events {
		ops = append(ops, e.Op)
	}
	if want := []Op{Other, Request, Acquire, Other, Other, Other, Other, Release, Other}; !reflect.DeepEqual(ops, want) || got.Names.Locations[8] != "line 10" {
		t.Errorf("got %v at %q, want %v", ops, got.Names.Locations, want)
	}
}

func TestErrorsNameTheLineAndCause(t *testing.T) {
	var crowd strings.Builder
	for thread := range MaxThreads + 1 {
		fmt.Fprintf(&crowd, "T%d|r(x)|1\n", thread)
	}
	for text, want := range map[string]string{
		"\n":                      "line 2: the trace ends without any event",
		sample + "\nT1|w(x":       `line 8: "T1|w(x" is not an STD event`,
		sample + "|w(x)|1":        "line 7: \"|w(x)|1\" is not an STD event",
		sample + "T1|notify(m)|1": `line 7: unknown operation "notify"`,
		sample + "T1|acq()|1":     "line 7: acq has no operand",
		sample + strings.Repeat("x", MaxLineBytes+1): "line 7: longer than the limit",
		zipped(sample)[:len(zipped(sample))-20]:      "damaged or cut off",
		zipped(sample)[:5]:                           "line 1: the file is damaged",
		crowd.String():                               "line 10001: more threads than the limit",
	} {
		if _, err := Parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(zipped(sample))
	f.Add("1|rel(m)|\n2|acq(m)|\n1|acq(m)|\n1|join(1)|\n1|w(x)|\n2|fork(2)|\n2|w(x)|\n")
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := Parse(strings.NewReader(text))
		if err != nil {
			if at, ok := errors.AsType[*LineError](err); !ok || at.Line < 1 || strings.Contains(err.Error(), "\n") {
				t.Fatalf("%q is not one error about a line", err)
			}
			return
		}
		d := detector.New()
		defer d.Close()
		trace.Deliver(d)
		for _, race := range d.Findings().Races {
			if trace.Names.At(race.Addr) == "" || race.Accesses[0].Thread.ID == race.Accesses[1].Thread.ID {
				t.Fatalf("a race with no name or one thread: %+v", race)
			}
		}
	})
}
