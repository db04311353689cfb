package decoder

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"
)

// A trace file of version 2 is a ring: its writer reuses and moves chunks, so they are
// found by their headers. They are copied out, so that a file that shrinks raises no SIGBUS.

// rescans is how often a chunk is sought that its writer may be moving.
const rescans = 3

var errChecksum = errors.New("a chunk's checksum is wrong")

// streamKey names a stream among all of a file.
type streamKey struct{ process, stream uint32 }

// slot is a chunk's place in the file, and its header when it was last scanned.
type slot struct {
	number uint32
	chunkHeader
}

type chunkKey struct {
	streamKey
	sequence uint32
}

// ringFile is the store of a ring.
type ringFile struct {
	file   io.ReaderAt
	header arenaHeader // as it was before the last scan
	// slots are in order of sequence. A chunk that has been moved may have two.
	slots      map[streamKey][]slot
	bad        map[chunkKey]bool // damaged, and so left out of slots
	loss       string            // what every process in the file suffers
	writerGone bool
	// skipsConsumed hides the chunks that a follower has released.
	skipsConsumed bool
	// settled is a serial from before the current poll. A chunk that was finished by then
	// can be delivered at once, as long as the allowance of such chunks lasts.
	settled   uint32
	allowance int
}

func notAfter(serial, other uint32) bool { return int32(other-serial) >= 0 }

func (r *ringFile) readHeader() (header arenaHeader, err error) {
	n, err := readAt(r.file, bytesOf(&header), 0)
	if err == nil && n < len(bytesOf(&header)) {
		header, r.loss = r.header, cmp.Or(r.loss, reasonTruncated)
	}
	if header.stopped != recording {
		r.loss = cmp.Or(r.loss, stopReason(header.stopped))
	}
	return header, err
}

func (r *ringFile) origin() Origin {
	host, _, _ := bytes.Cut(r.header.host[:], []byte{0})
	origin := Origin{Host: string(host)}
	if file, ok := r.file.(*os.File); ok && r.header.started != 0 {
		if info, err := file.Stat(); err == nil && r.header.started <= uint64(info.ModTime().Unix())+1 {
			origin.First, origin.Last = time.Unix(int64(r.header.started), 0), info.ModTime()
		}
	}
	return origin
}

// scan reads every chunk's header.
func (r *ringFile) scan() (err error) {
	if r.header, err = r.readHeader(); err != nil {
		return err
	}
	for key, slots := range r.slots {
		r.slots[key] = slots[:0]
	}
	for i := range r.header.chunks {
		found := slot{number: i + 1}
		n, err := readAt(r.file, bytesOf(&found.chunkHeader), chunkOffset(found.number))
		if err != nil {
			return err
		}
		if n < chunkHeaderSize {
			break
		}
		r.add(found)
	}
	for _, slots := range r.slots {
		slices.SortStableFunc(slots, func(a, b slot) int { return cmp.Compare(a.sequence, b.sequence) })
	}
	return nil
}

// add ignores a header that is being written or is damaged: its chunk is missed if it is needed.
func (r *ringFile) add(found slot) {
	key := streamKey{found.process, found.stream}
	if found.serial == 0 || found.tag != found.wantedTag() {
		return
	}
	slots := r.slots[key]
	isConsumed := r.skipsConsumed && r.header.consumed != 0 && found.next != 0 && notAfter(found.next, r.header.consumed)
	if !isConsumed && !r.bad[chunkKey{key, found.sequence}] {
		slots = append(slots, found)
	}
	r.slots[key] = slots
}

// lacksStreams reports whether nothing at all is left of some stream.
func (r *ringFile) lacksStreams() bool { return uint32(len(r.slots)) < r.header.streams }

func (r *ringFile) streams() []streamKey {
	return slices.SortedFunc(maps.Keys(r.slots), func(a, b streamKey) int {
		return cmp.Or(cmp.Compare(a.process, b.process), cmp.Compare(a.stream, b.stream))
	})
}

// from returns the slots of a stream from a sequence number on.
func (r *ringFile) from(key streamKey, sequence uint32) []slot {
	slots := r.slots[key]
	at, _ := slices.BinarySearchFunc(slots, sequence, func(s slot, sequence uint32) int { return cmp.Compare(s.sequence, sequence) })
	return slots[at:]
}

func (r *ringFile) has(key streamKey, sequence uint32) bool {
	slots := r.from(key, sequence)
	return len(slots) > 0 && slots[0].sequence == sequence
}

func (r *ringFile) load(c *cursor) (chunkHeader, []uint64, error) {
	for attempt := 0; ; attempt++ {
		header, words, err := r.loadBestCopy(c)
		if err == nil {
			if c.settled = header.next != 0 && notAfter(header.next, r.settled) && r.allowance > 0; c.settled {
				r.allowance--
			}
			return header, words, nil
		}
		if r.writerGone || attempt == rescans {
			r.condemn(c, err)
			return header, nil, err
		}
		if err := r.scan(); err != nil {
			return header, nil, err
		}
	}
}

// condemn keeps the chunk at a cursor from being used again.
func (r *ringFile) condemn(c *cursor, why error) {
	if !errors.Is(why, errMissingChunk) {
		r.bad[chunkKey{c.name(), c.sequence}] = true
	}
	r.slots[c.name()] = slices.DeleteFunc(r.slots[c.name()], func(s slot) bool { return s.sequence == c.sequence })
}

func (r *ringFile) loadBestCopy(c *cursor) (header chunkHeader, words []uint64, err error) {
	err = errMissingChunk
	var cut *slot
	for _, s := range r.from(c.name(), c.sequence) {
		if s.sequence != c.sequence {
			break
		}
		c.chunk = s.number
		if header, words, err = r.copyOut(s, &c.buffer); err == nil && len(words) == chunkWords {
			return header, words, nil
		} else if err == nil {
			cut = &s
		}
	}
	if cut == nil || !r.writerGone {
		return header, nil, cmp.Or(err, errMissingChunk)
	}
	// The file ends here. The whole records count, and then the stream breaks off.
	header, words, err = r.copyOut(*cut, &c.buffer)
	end := 0
	for end < len(words) && words[end] != 0 && end+recordWords(words[end]) <= len(words) {
		end += recordWords(words[end])
	}
	header.commit, header.next, c.isCut = uint32(end*wordSize), 1, true
	return header, words, err
}

// copyOut reads a chunk, but not what the buffer already has of it. It returns all
// chunkWords, unless the file ends among the records.
func (r *ringFile) copyOut(s slot, buffer *[]uint64) (header chunkHeader, words []uint64, err error) {
	if *buffer == nil {
		*buffer = make([]uint64, chunkSize/wordSize)
	}
	var held, after chunkHeader
	copy(bytesOf(&held), wordBytes(*buffer))
	(*buffer)[0] = 0
	if _, err := readAt(r.file, bytesOf(&header), chunkOffset(s.number)); err != nil || header.serial != s.serial || header.tag != s.tag {
		return header, nil, cmp.Or(err, errMissingChunk)
	}
	if header.commit > chunkWords*wordSize || uint32(header.checksum) > header.commit && r.writerGone {
		return header, nil, errBadCommit
	}
	if held.serial != header.serial || held.tag != header.tag || held.commit > header.commit {
		held = chunkHeader{}
	}
	words, err = r.readRecords(s.number, (*buffer)[chunkHeaderSize/wordSize:], int(held.commit/wordSize), header)
	if err != nil || len(words) < chunkWords {
		return header, words, err
	}
	if !r.writerGone {
		if _, err := readAt(r.file, bytesOf(&after), chunkOffset(s.number)); err != nil || after.serial != s.serial {
			return header, nil, cmp.Or(err, errMissingChunk)
		}
	}
	if header.next != 0 && uint32(header.checksum) != header.commit || header.checksum != held.checksum && !header.covers(words) {
		return header, nil, errChecksum
	}
	copy(wordBytes(*buffer), bytesOf(&header))
	return header, words, nil
}

// readRecords fills words from an index to the end of the records, which in an open chunk lies past the commit mark.
func (r *ringFile) readRecords(number uint32, words []uint64, from int, header chunkHeader) ([]uint64, error) {
	const firstStep = 64
	end := int(header.commit / wordSize)
	for step := firstStep; ; step *= 4 {
		to := min(end+step, chunkWords)
		n, err := readAt(r.file, wordBytes(words[from:to]), chunkOffset(number)+chunkHeaderSize+int64(from)*wordSize)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errMissingChunk, err)
		}
		if got := from + n/wordSize; got < to {
			return words[:got], nil
		}
		for header.next == 0 && end < to && words[end] != 0 {
			end += recordWords(words[end])
		}
		if from = to; end < to || to == chunkWords {
			return words, nil
		}
	}
}

func (r *ringFile) release(uint32) {}

func mix(state, word uint64) uint64 {
	state = (state ^ word) * 0x9e3779b97f4a7c15
	return state ^ state>>32
}

func (h *chunkHeader) wantedTag() uint32 {
	return uint32(mix(mix(mix(1, uint64(h.pid)<<32|uint64(h.process)), uint64(h.sequence)<<32|uint64(h.stream)), uint64(h.era)))
}

// checksumOf is hr_sum_chunk.
func checksumOf(tag uint32, words []uint64) uint64 {
	var sum, sumOfSums uint64
	for _, word := range words {
		sum += word
		sumOfSums += sum
	}
	return mix(mix(uint64(tag), sum), sumOfSums)<<32 | uint64(len(words)*wordSize)
}

// covers checks the checksum. One that is ahead of the commit mark was made while the header was being read.
func (h *chunkHeader) covers(words []uint64) bool {
	size := uint32(h.checksum)
	return h.checksum == 0 || size > h.commit || h.checksum == checksumOf(h.tag, words[:size/wordSize])
}
