package witness

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"hardrace/internal/trace"
)

const (
	heading     = "hardrace witness"
	checksumKey = "checksum"
	blanks      = " \t\r\n"
)

var stepNames = map[trace.Kind]string{
	trace.Lock: "lock", trace.ReadLock: "read-lock", trace.Unlock: "unlock",
	trace.CondWait: "wait", trace.CondWake: "wake", trace.CondSignal: "signal",
	trace.BarrierArrive: "arrive", trace.BarrierLeave: "leave", trace.Release: "post", trace.Acquire: "take",
	trace.Spawn: "spawn", trace.Begin: "begin", trace.End: "end", trace.Join: "join",
}

// String is the step as a file has it.
func (s Step) String() string {
	text := fmt.Sprintf("%s %s %d", s.Thread, stepNames[s.Kind], s.Occurrence)
	if s.Module != "" || s.Offset != 0 {
		text += fmt.Sprintf(" %s %#x", quote(s.Module), s.Offset)
	}
	return text
}

// quote keeps to ASCII, which no editor or change of encoding alters.
func quote(text string) string { return strconv.QuoteToASCII(text) }

// checksum covers words, so that line ends and spacing do not count.
type checksum uint32

func (c *checksum) add(words []string) {
	for _, word := range words {
		*c = checksum(crc32.Update(uint32(*c), crc32.IEEETable, append([]byte(word), 0)))
	}
	*c = checksum(crc32.Update(uint32(*c), crc32.IEEETable, []byte{'\n'}))
}

func (c checksum) String() string { return fmt.Sprintf("%08x", uint32(c)) }

// split returns the words of a line, unquoted. A comment has none.
func split(line string) (words []string, err error) {
	for line = strings.Trim(line, blanks); line != "" && line[0] != '#'; line = strings.TrimLeft(line, blanks) {
		word := line
		if line[0] == '"' {
			if word, err = strconv.QuotedPrefix(line); err != nil {
				return nil, errors.New("a quoted text is broken")
			}
			line = line[len(word):]
			word, _ = strconv.Unquote(word)
		} else {
			if end := strings.IndexAny(line, blanks); end >= 0 {
				word = line[:end]
			}
			line = line[len(word):]
		}
		words = append(words, word)
	}
	return words, nil
}
