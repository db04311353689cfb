package decoder

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"

	"hardrace/detector"
	"hardrace/internal/trace"
)

// A packed trace has only the first bytes of its header and of each chunk, so
// that every mutation lands on something.
const (
	packedHeader = 64
	packedChunk  = 640
	packedChunks = 24
)

func pack(w *arenaWriter) []byte {
	packed := bytes.Clone(w.memory[:packedHeader])
	for number := range w.header().chunks {
		packed = append(packed, bytesOf(w.chunk(number + 1))[:packedChunk]...)
	}
	return packed
}

func unpack(packed []byte) []byte {
	chunks := uint32(min((len(packed)+packedChunk-packedHeader-1)/packedChunk, packedChunks))
	file := make([]byte, chunkOffset(chunks+1))
	packed = packed[copy(file[:packedHeader], packed):]
	for number := range chunks {
		packed = packed[copy(file[chunkOffset(number+1):][:packedChunk], packed):]
	}
	return file
}

// analyser makes the detector take whatever the decoder lets through.
type analyser struct {
	*detector.Detector
	open *int
}

// Play keeps down the footprint, which the detector's memory rightly follows.
func (a analyser) Play(tape *trace.Tape) {
	for i := range tape.Accesses {
		tape.Accesses[i].Size = min(tape.Accesses[i].Size, 1<<20)
	}
	a.Detector.Play(tape)
}

func (a analyser) Finish(Outcome) {
	a.Close()
	*a.open--
}

func survive(t *testing.T, packed []byte) {
	file := unpack(packed)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	open := 0
	err := readArena(bytes.NewReader(file), func() Consumer {
		open++
		return analyser{detector.New(), &open}
	})
	runtime.ReadMemStats(&after)
	if open != 0 {
		t.Errorf("%d processes were not finished; error %v", open, err)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 128<<20 {
		t.Errorf("allocated %d bytes", used)
	}
}

// everyKind is a small trace that has each sort of record.
func everyKind(seed uint64) []byte {
	r := recorded(seed, 0)
	r.writers[0].module(trace.Module{ID: 1, Path: "app"}, `{"functions":1}`)
	r.writers, r.tenants = append(r.writers, r.newStream()), append(r.tenants, 1)
	r.event(1, begin, 1, 0)
	for kind := trace.AtomicBegin; kind <= trace.Offer; kind++ {
		index, addr := r.IntN(2), 0x1000+r.Uint64N(64)
		r.event(index, &trace.Site{Kind: kind, Size: 4}, []uint64{1, addr}[r.IntN(2)], r.Uint64N(100))
		r.access(index, trace.Access{Addr: addr, Size: 4, Site: loading})
		r.access(index, trace.Access{Addr: addr, Size: 300, Site: memcpy})
		r.access(index, trace.Access{Addr: addr, Size: 16 + 5*24, Stride: 24, Site: storing})
	}
	return pack(r.arenaWriter)
}

func FuzzRead(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(everyKind(seed))
	}
	f.Fuzz(survive)
}

func TestRandomDamage(t *testing.T) {
	for seed := range uint64(1500) {
		packed, random := everyKind(seed%20), rand.New(rand.NewPCG(seed, 1))
		for range 1 + random.IntN(4) {
			packed[random.IntN(len(packed))] ^= byte(1 + random.IntN(255))
		}
		if survive(t, packed); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}
