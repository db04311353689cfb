package decoder

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"unsafe"
)

// asRing turns a linked arena into a ring of the same records, as its writer would leave it on exit.
func asRing(w *arenaWriter) {
	header := w.header()
	header.version = ringVersion
	for number := uint32(1); number <= header.chunks; number++ {
		c := w.chunk(number)
		c.tag = c.wantedTag()
		c.checksum = checksumOf(c.tag, c.words[:c.commit/wordSize])
		if c.sequence == 0 {
			header.streams++
		}
	}
	header.serials = header.chunks
}

func TestFollowerStatesEvictionOnce(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, evictionMark), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var got runs
	for range 2 {
		paths, err := ListTraces(dir)
		for _, path := range paths {
			tail := Follow(path, got.open)
			_, pollErr := tail.Poll()
			err = errors.Join(err, pollErr, tail.Release(), tail.Close())
		}
		if err != nil || len(got) != 1 {
			t.Fatalf("%d processes, error %v", len(got), err)
		}
	}
	got[0].wantLoss(t, "removed")
}

func TestRingLayout(t *testing.T) {
	if size := unsafe.Sizeof(chunkHeader{}); size != chunkHeaderSize {
		t.Errorf("a chunk's header has %d bytes", size)
	}
}

func TestRingGivesWhatChainsDo(t *testing.T) {
	for seed := range uint64(20) {
		r := recorded(seed, 300)
		asRing(r.arenaWriter)
		r.Shuffle(int(r.header().chunks), func(i, j int) {
			a, b := r.chunk(uint32(i+1)), r.chunk(uint32(j+1))
			*a, *b = *b, *a
		})
		read(t, r.file())[0].wantWhole(t, r.want)

		var got runs
		follower := newRingReader(bytes.NewReader(r.file()), got.open)
		for follower.behind = true; follower.behind; {
			if err := follower.step(); err != nil {
				t.Fatal(err)
			}
		}
		if err := follower.drain(); err != nil {
			t.Fatal(err)
		}
		got[0].wantWhole(t, r.want)
	}
}

func TestRingNoticesAnyChangedBit(t *testing.T) {
	r := recorded(7, 200)
	asRing(r.arenaWriter)
	const identity = 20 // the bytes of a header up to its sequence number
	for range 300 {
		c := r.chunk(1 + r.Uint32N(r.header().chunks))
		if c.commit == 0 {
			continue
		}
		at := chunkHeaderSize + r.IntN(int(c.commit))
		if r.IntN(4) == 0 {
			at = 4 + r.IntN(identity-4)
		}
		bit := byte(1) << r.IntN(8)
		bytesOf(c)[at] ^= bit
		got := read(t, r.file())[0]
		bytesOf(c)[at] ^= bit
		got.wantLoss(t, "damaged")
		got.wantPrefixOf(t, r.want)
	}
}

func TestTruncatedRingIsALoss(t *testing.T) {
	r := recorded(8, 300)
	asRing(r.arenaWriter)
	for range 150 {
		number := 1 + r.Uint32N(r.header().chunks)
		got := read(t, r.file()[:int(chunkOffset(number))+r.IntN(chunkHeaderSize+int(r.chunk(number).commit))])[0]
		if r.chunk(number).commit > 0 && len(got.outcome.Losses) == 0 {
			t.Fatalf("a cut in chunk %d of %d is no loss", number, r.header().chunks)
		}
		got.wantPrefixOf(t, r.want)
	}
}
