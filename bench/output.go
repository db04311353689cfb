package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"regexp"
	"slices"
)

// Match says how a variant's standard output compares with the native one.
type Match string

// From best to worst.
const (
	Same      Match = "same"
	Reordered Match = "same lines in another order"
	Steady    Match = "same where native runs agree"
	Unchecked Match = "not compared, as native runs differ in length"
	Differs   Match = "differs"
)

var matches = []Match{Same, Reordered, Steady, Unchecked, Differs}

const (
	// Lines from this one on are compared as one.
	maxLines = 1 << 17
	// Only this much of a line is matched against patterns to ignore.
	maxLineLength = 1 << 16
)

var lineSeed = maphash.MakeSeed()

// behaviour is what can be seen of a run from outside.
type behaviour struct {
	status int
	lines  []uint64 // hashes; 0 for a line that is ignored
}

func hashLines(output io.Reader, ignore []*regexp.Regexp) (lines []uint64, err error) {
	reader := bufio.NewReaderSize(output, maxLineLength)
	var hash maphash.Hash
	hash.SetSeed(lineSeed)
	for {
		piece, err := reader.ReadSlice('\n')
		if len(piece) == 0 && errors.Is(err, io.EOF) {
			return lines, nil
		}
		ignored := slices.ContainsFunc(ignore, func(r *regexp.Regexp) bool { return r.Match(bytes.TrimSuffix(piece, []byte("\n"))) })
		for hash.Reset(); errors.Is(err, bufio.ErrBufferFull); piece, err = reader.ReadSlice('\n') {
			_, _ = hash.Write(piece)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		_, _ = hash.Write(piece)
		sum := hash.Sum64()
		if ignored {
			sum = 0
		}
		if len(lines) < maxLines {
			lines = append(lines, sum)
		} else if !ignored {
			lines[maxLines-1] = maphash.Comparable(lineSeed, [2]uint64{lines[maxLines-1], sum})
		}
	}
}

func (b behaviour) sorted() []uint64 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(b.lines)), func(line uint64) bool { return line == 0 })
}

// compare holds a run to whatever all native runs have in common. With Differs, it says how.
func (b behaviour) compare(natives []behaviour) (Match, string) {
	first := natives[0]
	anyNative := func(test func(behaviour) bool) bool { return slices.ContainsFunc(natives, test) }
	switch {
	case !anyNative(func(n behaviour) bool { return n.status == b.status }):
		return Differs, fmt.Sprintf("exit status %d, but natively %d", b.status, first.status)
	case anyNative(func(n behaviour) bool { return slices.Equal(n.lines, b.lines) }):
		return Same, ""
	case slices.Equal(first.sorted(), b.sorted()):
		return Reordered, ""
	case anyNative(func(n behaviour) bool { return len(n.lines) != len(first.lines) }):
		return Unchecked, ""
	case len(b.lines) != len(first.lines):
		return Differs, fmt.Sprintf("printed %d lines, but natively %d", len(b.lines), len(first.lines))
	}
	for i, line := range first.lines {
		if b.lines[i] != line && !anyNative(func(n behaviour) bool { return n.lines[i] != line }) {
			return Differs, fmt.Sprintf("line %d of its output is not the native one; if that line may vary, ignore it", i+1)
		}
	}
	return Steady, ""
}
