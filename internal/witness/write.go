package witness

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hardrace/internal/outfile"
)

const (
	bytesInLine  = 72
	rangesInLine = 12
)

type writer struct {
	text bytes.Buffer
	sum  checksum
}

func (w *writer) line(words ...string) {
	line := strings.Join(words, " ")
	unquoted, _ := split(line)
	w.sum.add(unquoted)
	w.text.WriteString(line + "\n")
}

// Marshal returns the text of the file.
func (w *Witness) Marshal() []byte {
	var out writer
	out.line(heading, strconv.Itoa(Version))
	out.line(string(w.Finding.Kind), quote(w.Finding.ID), quote(w.Finding.Description))
	for _, alias := range w.Finding.Aliases {
		out.line("alias", quote(alias))
	}
	if c := w.Command; c != nil {
		out.line("program", quote(c.Program))
		for _, arg := range c.Args {
			out.line("arg", quote(arg))
		}
		out.line("folder", quote(c.Folder))
	}
	if w.Libraries != "" {
		out.line("libs", quote(w.Libraries))
	}
	for _, build := range w.Builds {
		out.line("build", quote(build.Name), quote(build.Path), quote(build.ID))
	}
	if w.Order.Start != nil {
		out.line("start", w.Order.Start.String())
	}
	for _, step := range w.Order.Turns {
		out.line("turn", step.String())
	}
	if w.Trace != "" {
		out.line("trace", quote(w.Trace))
	}
	for some := range slices.Chunk(rangesOf(w.Lines), rangesInLine) {
		out.line("lines", strings.Join(some, " "))
	}
	if w.Command != nil && w.Command.Input.Kind != NoInput {
		out.input(w.Command.Input)
	}
	out.line(checksumKey, out.sum.String())
	return out.text.Bytes()
}

// input is text as long as that takes little more room than base64.
func (w *writer) input(input Input) {
	w.line("input", string(input.Kind))
	const readable = 64 << 10
	if len(input.Bytes) <= readable && bytes.IndexByte(input.Bytes, 0) < 0 {
		for line := range bytes.Lines(input.Bytes) {
			w.line("text", quote(string(line)))
		}
		return
	}
	for some := range slices.Chunk(input.Bytes, bytesInLine) {
		w.line("base64", base64.StdEncoding.EncodeToString(some))
	}
}

func rangesOf(numbers []int) (ranges []string) {
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		text := strconv.Itoa(numbers[first])
		if last > first {
			text += "-" + strconv.Itoa(numbers[last])
		}
		ranges, first = append(ranges, text), last+1
	}
	return ranges
}

// Folder is where witnesses go. It is made when the first one is saved.
type Folder string

// DefaultFolder is in the working folder.
const DefaultFolder Folder = "hardrace-witnesses"

// Check finds out early whether witnesses can be saved, and leaves nothing behind.
func (f Folder) Check() error {
	dir := filepath.Clean(string(f))
	for {
		if _, err := os.Lstat(dir); !os.IsNotExist(err) || dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	probe, err := os.CreateTemp(dir, ".hardrace")
	if err != nil {
		return outfile.Failure(string(f), err)
	}
	_ = probe.Close()
	return os.Remove(probe.Name())
}

// Save writes a witness whole or not at all, and returns its path.
func (f Folder) Save(name string, w *Witness) (string, error) {
	path := filepath.Join(string(f), name+".witness")
	text := w.Marshal()
	if len(text) > MaxSize || len(w.Lines) > maxLines {
		return "", fmt.Errorf("%s: would be larger than a witness may be; use a shorter run", path)
	}
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return "", outfile.Failure(string(f), err)
	}
	target, err := outfile.Check(path)
	if err != nil {
		return "", err
	}
	return path, target.Write(text)
}
