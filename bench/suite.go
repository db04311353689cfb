package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/kballard/go-shellquote"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSuiteSize = 1 << 20

var quoted = regexp.MustCompile(`\\.|'[^']*'|"(?:\\.|[^"\\])*"`)

// suite is a suite file that is being read.
type suite struct {
	folder, group string
	workloads     []Workload
	firstOwn      int             // earlier workloads came from elsewhere
	given         map[string]bool // the last workload's keys
}

// AddSuite appends the workloads of a suite file, as a group named after it.
func AddSuite(workloads []Workload, path string) ([]Workload, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, encoding.BOMOverride(transform.Nop)), maxSuiteSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSuiteSize {
		return nil, fmt.Errorf("%s: is over 1 MiB, so it is no suite file", path)
	}
	s := suite{group: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), workloads: workloads, firstOwn: len(workloads)}
	if s.folder, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text))))
	lines.Buffer(nil, maxSuiteSize+1)
	var headings []int
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimFunc(lines.Text(), func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			headings, err = append(headings, number), s.begin(strings.TrimSpace(line[1:len(line)-1]))
		default:
			err = s.set(line)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	if len(headings) == 0 {
		return nil, fmt.Errorf("%s: has no workload; start one with a line such as [name]", path)
	}
	for i, w := range s.workloads[s.firstOwn:] {
		if len(w.Command) == 0 {
			return nil, fmt.Errorf("%s:%d: [%s] has no line `run = PROGRAM ARGS`", path, headings[i], w.Name)
		}
	}
	return s.workloads, nil
}

func (s *suite) begin(name string) error {
	if name == "" {
		return errors.New("write the workload's name between the brackets")
	}
	if i := slices.IndexFunc(s.workloads, func(w Workload) bool { return w.Name == name }); i >= 0 {
		return fmt.Errorf("the group %s already has a workload called %q; choose another name", s.workloads[i].Group, name)
	}
	s.workloads, s.given = append(s.workloads, Workload{Name: name, Group: s.group, Dir: s.folder}), map[string]bool{}
	return nil
}

func (s *suite) set(line string) error {
	key, value, ok := strings.Cut(line, "=")
	key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
	switch {
	case !ok:
		return fmt.Errorf("%.40q is not `[name]`, `key = value` or a comment starting with #", line)
	case len(s.workloads) == s.firstOwn:
		return errors.New("a line such as [name] has to come first")
	case value == "" && key != "input":
		return fmt.Errorf("%.40q has no value", key)
	case s.given[key] && key != "input" && key != "ignore":
		return fmt.Errorf("%s is given twice", key)
	}
	s.given[key] = true
	if s.given["stdin"] && s.given["input"] {
		return errors.New("give stdin or input, not both")
	}
	if key != "input" && hasComment(value) {
		return errors.New("put a comment on a line of its own; for a # itself, write \\# or quote it")
	}
	w := &s.workloads[len(s.workloads)-1]
	var err error
	switch key {
	case "run":
		if w.Command, err = shellquote.Split(value); err == nil && len(w.Command) > 0 && strings.Contains(w.Command[0], "/") {
			w.Command[0] = s.resolve(w.Command[0])
		}
	case "tsan":
		w.Sanitized = s.resolve(value)
	case "dir":
		w.Dir = s.resolve(value)
	case "stdin":
		w.Stdin = s.resolve(value)
	case "input":
		w.Input += value + "\n"
	case "ignore":
		var pattern *regexp.Regexp
		pattern, err = regexp.Compile(value)
		w.Ignore = append(w.Ignore, pattern)
	default:
		return fmt.Errorf("no key is called %.40q; choose from run, tsan, dir, stdin, input, ignore", key)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// hasComment reports whether a # that is not quoted starts a word.
func hasComment(value string) bool {
	return strings.Contains(strings.ReplaceAll(quoted.ReplaceAllString(value, "_"), "\t", " "), " #")
}

func (s *suite) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.folder, path)
}
