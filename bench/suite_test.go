package bench

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readSuite(t *testing.T, folder, text string) ([]Workload, error) {
	t.Helper()
	path := filepath.Join(folder, "mine.suite")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return AddSuite([]Workload{{Name: "lu", Group: builtInGroup}}, path)
}

func TestSuiteFileInAnyDress(t *testing.T) {
	const text = "[é one]\n# a comment\nrun = bin/one 'a #b' -p{threads}\ntsan = /t\ninput = 1\ninput =\nignore = ^x=\n[two]\nrun=sort\nstdin = in\ndir = sub\n"
	folder := t.TempDir()
	want := []Workload{
		{Name: "é one", Group: "mine", Command: []string{folder + "/bin/one", "a #b", "-p{threads}"}, Sanitized: "/t", Dir: folder, Input: "1\n\n",
			Ignore: []*regexp.Regexp{regexp.MustCompile("^x=")}},
		{Name: "two", Group: "mine", Command: []string{"sort"}, Dir: folder + "/sub", Stdin: folder + "/in"},
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, dressed := range []string{text, "\ufeff" + text, wide, strings.TrimSpace(text), strings.ReplaceAll(text, " ", "\u00a0"),
		strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "\n", " \n\n\t")} {
		if got, err := readSuite(t, folder, dressed); err != nil || !reflect.DeepEqual(got[1:], want) {
			t.Errorf("%q gave %+v, %v", dressed, got, err)
		}
	}
}

func TestBadSuiteLinesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "mine.suite: has no workload",
		"run = a":                   ":1: a line such as [name]",
		"[a]\r\n\r\nrun a":          `:3: "run a" is not`,
		"[a]\nrnu = a":              `:2: no key is called "rnu"`,
		"[a]\nrun = 'a":             ":2: run: Unterminated",
		"[a]\nrun =":                `:2: "run" has no value`,
		"[a]\nrun = a\nrun = b":     ":3: run is given twice",
		"[a]\nignore = (":           ":2: ignore: ",
		"[a]\nstdin = a\ninput = b": ":3: give stdin or input",
		"\n[a]\n[b]\nrun = b":       ":2: [a] has no line",
		"[lu]\nrun = a":             ":1: the group built-in already has",
		"[a]\nrun = a # b":          ":2: put a comment",
		"[]":                        ":1: write the workload's name",
	} {
		if _, err := readSuite(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
