package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"

	"hardrace/internal/trace"
)

// position is what makes two instructions the same to a reader: the source line
// and every call that it was inlined through or, failing that, the address.
type position struct {
	exact string
	// portable leaves out directories, so that it survives a build elsewhere.
	portable string
}

// naming says which files a host has to give positions.
type naming int

const (
	byAllFiles naming = iota
	byOwnFiles        // no separate debug files. This gives the id, and the others aliases.
	byNoFiles
	namings
)

func (n *namer) position(site *trace.Site, by naming) position {
	located := locatedSite(site)
	if located == nil {
		text := fmt.Sprintf("via %q", site.Via)
		return position{text, text}
	}
	if n.process.Names != nil {
		return sourcePosition(n.frames(located))
	}
	binary := n.binaries[located.Module]
	if binary == nil {
		// The offset may be a run-time address.
		return position{fmt.Sprintf("unknown %#x", located.Offset), "unknown"}
	}
	frames := binary.framesAt(located.Offset)
	if frames[0].Line == 0 || by == byNoFiles || by == byOwnFiles && binary.symbols().IsSeparate() {
		return codePosition(binary.identity(), located.Offset)
	}
	return sourcePosition(frames)
}

func codePosition(identity string, offset uint64) position {
	text := fmt.Sprintf("code %q %#x", identity, offset)
	return position{text, text}
}

// sourcePosition is that of the first instruction of a stack.
func sourcePosition(stack []Frame) (p position) {
	for _, frame := range stack {
		// Line numbers are padded so that positions sort in source order.
		const format = "%q %010d %q "
		p.exact += fmt.Sprintf(format, frame.File, frame.Line, frame.Function)
		p.portable += fmt.Sprintf(format, path.Base(frame.File), frame.Line, frame.Function)
		if !frame.Inlined {
			break
		}
	}
	return p
}

// position is that which the access had in its process, as far as a report shows.
func (race Race) position(access Access) position {
	if len(access.Stack) == 0 || access.Stack[0].Module == "" {
		return position{"unknown", "unknown"}
	}
	if top := access.Stack[0]; top.Line == 0 {
		return codePosition(cmp.Or(race.BuildIDs[top.Module], top.Module), top.Offset)
	}
	return sourcePosition(access.Stack)
}

// identify gives each pair the id of the entry that it is part of.
func identify(pairs map[pair]bool) map[pair]string {
	ids, uses := make(map[pair]string), make(map[string]int)
	for p := range pairs {
		if entryOf(p, pairs) == p {
			uses[portableID(p[0].position, p[1].position)]++
		}
	}
	for member := range pairs {
		p := entryOf(member, pairs)
		if ids[member] = portableID(p[0].position, p[1].position); uses[ids[member]] > 1 {
			ids[member] = digest(p[0].exact, string(p[0].kind), p[1].exact, string(p[1].kind))
		}
	}
	return ids
}

// entryOf folds the read in x++ into its write: it races wherever that does, and tells nothing more.
func entryOf(p pair, pairs map[pair]bool) pair {
	if writes := p.asWrites(); pairs[writes] {
		return writes
	}
	return p
}

// portableID ignores kinds, because one run may catch the read of a statement and the next its write.
func portableID(a, b position) string {
	return digest(min(a.portable, b.portable), max(a.portable, b.portable))
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

// ids are all that an entry goes by.
func (race Race) ids() []string { return append([]string{race.ID}, race.Aliases...) }

func aliasesOf(id string, ids map[string]bool) []string {
	return slices.DeleteFunc(sortedKeys(ids), func(other string) bool { return other == id })
}

// sortedKeys never returns nil, so that JSON has an array.
func sortedKeys[V bool | int](set map[string]V) []string {
	return append([]string{}, slices.Sorted(maps.Keys(set))...)
}
