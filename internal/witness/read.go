package witness

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLines = 1 << 26 // of an STD trace, once ranges are spelled out
	// maxLineSize has room for the longest argument that Linux takes, with every byte escaped.
	maxLineSize = 1 << 20
)

// Errors about a file's contents match one of these.
var (
	ErrNotWitness = errors.New("not a hardrace witness")
	ErrVersion    = errors.New("the witness is of a newer version")
	ErrDamaged    = errors.New("the witness is damaged")
)

var threadPattern = regexp.MustCompile(`^(0|x[1-9][0-9]*)(\.[1-9][0-9]*)*$`)

// Read returns the witness in a file, or an error that names the file, the cause and the way out.
func Read(path string) (*Witness, error) {
	var w *Witness
	file, err := os.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		w, err = parse(file)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%w; name a file that `hardrace predict` wrote", failure.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return w, nil
}

// Parse is Read for the contents of a file.
func Parse(text []byte) (*Witness, error) { return parse(bytes.NewReader(text)) }

func damaged(number int, cause error) error {
	return fmt.Errorf("%w: line %d: %w; copy it again, or run `hardrace predict` again", ErrDamaged, number, cause)
}

func parse(source io.Reader) (*Witness, error) {
	limited := &io.LimitedReader{R: source, N: MaxSize + 1}
	lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(nil, maxLineSize)
	var r reader
	number := 0
	for lines.Scan() {
		number++
		words, err := split(lines.Text())
		switch {
		case err == nil && len(words) == 0:
		case !r.hasBegun:
			if err := r.begin(words); err != nil {
				return nil, err
			}
		default:
			if err == nil {
				err = r.take(words)
			}
			if err != nil && limited.N > 0 {
				return nil, damaged(number, err)
			}
		}
	}
	switch err := lines.Err(); {
	case err != nil && !errors.Is(err, bufio.ErrTooLong):
		return nil, err
	case !r.hasBegun:
		return nil, r.begin(nil)
	case limited.N == 0:
		return nil, damaged(number, fmt.Errorf("the file is over the limit of %d MiB", MaxSize>>20))
	case err != nil:
		return nil, damaged(number+1, errors.New("it is too long"))
	case !r.hasEnded:
		return nil, damaged(number, errors.New("the file is cut short here"))
	}
	return &r.Witness, nil
}

type reader struct {
	Witness
	sum                checksum
	hasBegun, hasEnded bool
}

func (r *reader) begin(words []string) error {
	if last := len(words) - 1; last > 0 && strings.Join(words[:last], " ") == heading {
		switch version, _ := strconv.Atoi(words[last]); {
		case version > Version:
			return fmt.Errorf("%w, %d, and this hardrace reads version %d; upgrade hardrace", ErrVersion, version, Version)
		case version == Version:
			r.hasBegun = true
			r.sum.add(words)
			return nil
		}
	}
	return fmt.Errorf("%w; name a file that `hardrace predict` wrote", ErrNotWitness)
}

// entry is a kind of line. It has so many values, or if that is 0 at least one.
type entry struct {
	values       int
	needsProgram bool
	read         func(r *reader, values []string) error
}

var entries = map[string]entry{
	string(Race):     {2, false, func(r *reader, v []string) error { r.Finding = Finding{Race, v[0], v[1], nil}; return nil }},
	string(Deadlock): {2, false, func(r *reader, v []string) error { r.Finding = Finding{Deadlock, v[0], v[1], nil}; return nil }},
	"alias":          {1, false, (*reader).alias},
	"program":        {1, false, func(r *reader, v []string) error { r.Command = &Command{Program: v[0]}; return nil }},
	"arg":            {1, true, func(r *reader, v []string) error { r.Command.Args = append(r.Command.Args, v[0]); return nil }},
	"folder":         {1, true, func(r *reader, v []string) error { r.Command.Folder = v[0]; return nil }},
	"libs":           {1, false, func(r *reader, v []string) error { r.Libraries = v[0]; return nil }},
	"build":          {3, false, func(r *reader, v []string) error { r.Builds = append(r.Builds, Build{v[0], v[1], v[2]}); return nil }},
	"trace":          {1, false, func(r *reader, v []string) error { r.Trace = v[0]; return nil }},
	"text":           {1, true, func(r *reader, v []string) error { return r.addInput([]byte(v[0])) }},
	"base64":         {1, true, (*reader).base64},
	"input":          {1, true, (*reader).input},
	"start":          {0, false, (*reader).start},
	"turn":           {0, false, (*reader).turn},
	"lines":          {0, false, (*reader).lines},
	checksumKey:      {1, false, (*reader).end},
}

func (r *reader) take(words []string) error {
	key, values := words[0], words[1:]
	e, isKnown := entries[key]
	switch {
	case r.hasEnded:
		return errors.New("something follows the checksum")
	case !isKnown:
		return fmt.Errorf("%.20q means nothing", key)
	case len(values) == 0 || e.values > 0 && len(values) != e.values:
		return fmt.Errorf("%s has the wrong number of values", key)
	case e.needsProgram && r.Command == nil:
		return fmt.Errorf("%s comes before any program", key)
	}
	err := e.read(r, values)
	r.sum.add(words)
	return err
}

func (r *reader) end(values []string) error {
	r.hasEnded = true
	switch {
	case values[0] != r.sum.String():
		return errors.New("the checksum is not that of the lines above")
	case r.Finding.Kind == "":
		return errors.New("no race or deadlock is named")
	case r.Command != nil && len(r.Command.Args) == 0:
		return errors.New("the program has no arguments, not even its name")
	}
	return nil
}

func (r *reader) input(values []string) error {
	r.Command.Input.Kind = InputKind(values[0])
	if !slices.Contains([]InputKind{File, Pipe, OpenPipe}, r.Command.Input.Kind) {
		return fmt.Errorf("%.20q is no kind of input", values[0])
	}
	return nil
}

func (r *reader) base64(values []string) error {
	data, err := base64.StdEncoding.DecodeString(values[0])
	if err != nil {
		return err
	}
	return r.addInput(data)
}

func (r *reader) addInput(data []byte) error {
	input := &r.Command.Input
	if input.Kind == NoInput {
		return errors.New("bytes come before any input")
	}
	input.Bytes = append(input.Bytes, data...)
	return nil
}

func (r *reader) start(values []string) error {
	step, err := parseStep(values)
	r.Order.Start = &step
	return err
}

func (r *reader) turn(values []string) error {
	step, err := parseStep(values)
	r.Order.Turns = append(r.Order.Turns, step)
	return err
}

func parseStep(values []string) (step Step, err error) {
	const withoutCall, withCall = 3, 5
	if len(values) != withoutCall && len(values) != withCall {
		return step, errors.New("a step has the wrong number of values")
	}
	for kind, name := range stepNames {
		if name == values[1] {
			step.Kind = kind
		}
	}
	step.Thread = Thread(values[0])
	step.Occurrence, err = strconv.Atoi(values[2])
	if err == nil && len(values) == withCall {
		step.Module = values[3]
		step.Offset, err = strconv.ParseUint(values[4], 0, 64)
	}
	if err != nil || step.Occurrence < 1 || !HasSteps(step.Kind) || !threadPattern.MatchString(values[0]) {
		return step, errors.New("it is no step")
	}
	return step, nil
}

func (r *reader) lines(ranges []string) error {
	for _, text := range ranges {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.ParseInt(from, 10, 32)
		last, badLast := strconv.ParseInt(to, 10, 32)
		if badFirst != nil || badLast != nil || first < 1 || last < first {
			return fmt.Errorf("%.30q is no range of lines", text)
		}
		if len(r.Lines)+int(last-first) >= maxLines {
			return fmt.Errorf("the order is over the limit of %d lines", maxLines)
		}
		for line := first; line <= last; line++ {
			r.Lines = append(r.Lines, int(line))
		}
	}
	return nil
}

func (r *reader) alias(values []string) error {
	r.Finding.Aliases = append(r.Finding.Aliases, values[0])
	return nil
}
