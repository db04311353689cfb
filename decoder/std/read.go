package std

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a trace.
const (
	MaxLines     = 50_000_000
	MaxLineBytes = 64 << 10
	MaxThreads   = 10_000
)

// LineError says where a trace is at fault.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

var gzipMagic = []byte{0x1f, 0x8b}

// Is reports whether path is a file that is meant as an STD trace: text with a bar
// near its start, which may be compressed.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	text, err := asText(file)
	if err != nil {
		return true // so that Parse says what is wrong
	}
	start, err := io.ReadAll(io.LimitReader(text, MaxLineBytes))
	before, _, hasBar := bytes.Cut(start, []byte("|"))
	return (hasBar || err != nil) && !bytes.Contains(before, []byte{0})
}

// ReadFile parses a file, and names it in errors.
func ReadFile(path string) (*Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	t, err := Parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func asText(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if start, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(start, gzipMagic) {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

// Parse reads a plain or gzipped trace. Every error is a *LineError.
func Parse(r io.Reader) (*Trace, error) {
	text, err := asText(r)
	if err != nil {
		return nil, &LineError{1, unreadable(err)}
	}
	p, lines, number := newParser(), bufio.NewScanner(text), 1
	lines.Buffer(make([]byte, MaxLineBytes), MaxLineBytes)
	lines.Split(scanLines)
	for ; lines.Scan(); number++ {
		if number > MaxLines {
			return nil, &LineError{number, fmt.Errorf("more lines than the limit of %d; analyse the start of the trace", MaxLines)}
		}
		// After a failed read, the last line is only the part that arrived.
		if err := p.add(lines.Bytes(), number); err != nil && lines.Err() == nil {
			return nil, &LineError{number, err}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, &LineError{number, unreadable(err)}
	}
	if len(p.events) == 0 {
		return nil, &LineError{number, errors.New("the trace ends without any event")}
	}
	return p.trace(), nil
}

func unreadable(err error) error {
	if errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("longer than the limit of %d bytes", MaxLineBytes)
	}
	return fmt.Errorf("the file is damaged or cut off (%w); copy it again", err)
}

// scanLines ends a line at LF, CRLF or CR.
func scanLines(data []byte, atEOF bool) (int, []byte, error) {
	switch end := bytes.IndexAny(data, "\r\n"); {
	case end < 0 || data[end] == '\n' || end == len(data)-1:
		return bufio.ScanLines(data, atEOF)
	case data[end+1] == '\n':
		return end + 2, data[:end], nil
	default:
		return end + 1, data[:end], nil
	}
}
