package witness

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hardrace/internal/trace"
)

// stored is what testdata/version1.witness holds. That file must always open.
var stored = Witness{
	Finding:   Finding{Race, "4f50054b45210004", "on total: write at bank.c:7; write at bank.c:10", []string{"9fe32f3bc4448e08"}},
	Command:   &Command{"/srv/bank", []string{"./bank", "", "--name", "Zoë #1"}, "/srv", Input{Pipe, []byte("open\nclose")}},
	Libraries: "all",
	Builds:    []Build{{"bank", "/srv/bank", "df7b90b86c25"}, {"libz.so.1", "/lib/libz.so.1", "sha256:1f95"}},
	Order: Order{
		Start: &Step{"0", Place{trace.Spawn, "bank", 0x1306}, 2},
		Turns: []Step{{"0.1", Place{Kind: trace.Begin}, 1}, {"0.2", Place{trace.Unlock, "libz.so.1", 0x1229}, 31}},
	},
}

func storedText(t testing.TB) string {
	text, err := os.ReadFile("testdata/version1.witness")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantParsed(t *testing.T, text []byte, want *Witness) {
	t.Helper()
	if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v from\n%.2000s", got, err, text)
	}
}

func TestEditorsDoNoHarm(t *testing.T) {
	text := storedText(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, variant := range map[string]string{
		"as written":    text,
		"CRLF and BOM":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":        wide,
		"blank lines":   "\n" + strings.ReplaceAll(text, "\n", " \n\n\t"),
		"comments":      "# from the nightly run\n" + strings.ReplaceAll(text, "\n", " # seen\n"),
		"no last break": strings.TrimSpace(text),
	} {
		t.Run(name, func(t *testing.T) { wantParsed(t, []byte(variant), &stored) })
	}
}

func TestAnyBytesSurvive(t *testing.T) {
	var all []byte
	for b := range 256 {
		all = append(all, byte(b))
	}
	odd := string(all)
	for _, input := range []Input{{}, {Kind: OpenPipe}, {File, bytes.Repeat(all, 9)}, {Pipe, all[1:]}, {File, bytes.Repeat([]byte("x"), 2*maxLineSize)}} {
		w := Witness{Finding: Finding{Kind: Deadlock, ID: "1", Description: odd}, Command: &Command{odd, []string{odd, "", " "}, odd, input}}
		for kind := range trace.Kind(255) {
			if HasSteps(kind) {
				w.Order.Turns = append(w.Order.Turns, Step{Stranger(2).Child(10), Place{kind, odd, 1 << 63}, 7})
			}
		}
		wantParsed(t, w.Marshal(), &w)
	}
}

func TestLinesAreWrittenAsRanges(t *testing.T) {
	w := Witness{Finding: Finding{Kind: Race}, Trace: "a.std", Lines: []int{1, 2, 3, 9, 5, 6, 4}}
	if text := w.Marshal(); !bytes.Contains(text, []byte("\nlines 1-3 9 5-6 4\n")) {
		t.Errorf("got\n%s", text)
	}
	wantParsed(t, w.Marshal(), &w)
}

func TestRefusals(t *testing.T) {
	text := storedText(t)
	for _, test := range []struct {
		text, words string
		want        error
	}{
		{"", "predict", ErrNotWitness},
		{"\x7fELF" + strings.Repeat("\x00", 2*maxLineSize), "predict", ErrNotWitness},
		{strings.Replace(text, "witness 1", "witness 2", 1), "upgrade", ErrVersion},
		{strings.Replace(text, " 31 ", " 32 ", 1), "checksum", ErrDamaged},
		{strings.Replace(text, "arg \"\"\n", "", 1), "checksum", ErrDamaged},
		{strings.Replace(text, "0.2 unlock", "0.2 open", 1), "line 15", ErrDamaged},
		{text + text, "follows", ErrDamaged},
		{"hardrace witness 1\nlines 1-2000000000\n", "limit", ErrDamaged},
		{"hardrace witness 1\n" + strings.Repeat("x", 2*maxLineSize), "too long", ErrDamaged},
	} {
		if _, err := Parse([]byte(test.text)); !errors.Is(err, test.want) || !strings.Contains(err.Error(), test.words) {
			t.Errorf("%.40q: got %v, want %v and %q", test.text, err, test.want, test.words)
		}
	}
	for size := range len(text) - 1 {
		if _, err := Parse([]byte(text[:size])); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
}

func TestFolderIsMadeOnlyForAWitness(t *testing.T) {
	root := t.TempDir()
	folder := Folder(filepath.Join(root, "a", "b"))
	err := folder.Check()
	if left, _ := os.ReadDir(root); err != nil || len(left) > 0 {
		t.Fatalf("Check left %v, %v", left, err)
	}
	path, err := folder.Save("id", &stored)
	if got, unread := Read(path); err != nil || !reflect.DeepEqual(got, &stored) {
		t.Fatalf("got %+v, %v, %v", got, err, unread)
	}
	if Folder(path).Check() == nil {
		t.Error("a file passed for a folder")
	}
}

func FuzzParse(f *testing.F) {
	text := storedText(f)
	f.Add([]byte(text))
	f.Add([]byte("hardrace witness 1\ndeadlock 1 x\ntrace a\nlines 4 1-3\nchecksum 0\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		w, err := Parse(text)
		if err == nil {
			wantParsed(t, w.Marshal(), w)
		} else if !errors.Is(err, ErrNotWitness) && !errors.Is(err, ErrVersion) && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
	})
}
