package pt

import (
	"slices"
	"testing"
)

// FuzzPackets compares decoding in one piece with its plain twin: a byte at a
// time, which never leaves enough at hand for decodeCommon.
func FuzzPackets(f *testing.F) {
	f.Add(started(1000).write(1100, 1, 8).write(2100, 2, 1<<40).put(0x02, 0xf3).sync(2500).write(3500, 3, 1<<20).until(5000).bytes)
	f.Add(started(1000).put(0x02, 0x63, 0x81, 0x14, 1, 2, 3, 4, 0x02, 0x33, 0x02, 0x92, 1, 0, 0, 0).until(1400).put(0x3d, 8, 0).bytes)
	for seed := range uint64(20) {
		e := started(1000)
		for i := range uint64(60) {
			e.write(1001+i*i*(seed+1), i, 1<<(i*seed%47))
		}
		f.Add(e.bytes)
	}
	r := newRecorder(f, precise, testInfo)
	r.switchIn(0, 1000, alice)
	r.switchOut(0, 2000, alice)
	r.switchIn(0, 2010, bob)
	recording := scanned(f, r.finish())
	must(f, recording.configure())
	recording.schedule()
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, plain := newStream(recording, recording.buffers[0]), newStream(recording, recording.buffers[0])
		whole.decode(data)
		for from, to := 0, 1; to <= len(data); to++ {
			from += plain.decode(data[from:to])
		}
		whole.flush()
		plain.flush()
		if !slices.Equal(whole.out.writes, plain.out.writes) || !slices.Equal(whole.out.steps, plain.out.steps) {
			t.Errorf("in one piece: %+v\nbyte by byte: %+v", whole.out.chunk, plain.out.chunk)
		}
	})
}

// FuzzRead relies on the transcript to check that time never goes back.
func FuzzRead(f *testing.F) {
	for name := range stories {
		f.Add(storyFile(f, name))
	}
	f.Add((&machine{config: precise, skew: 500}).run(f, 1, 60))
	f.Fuzz(func(t *testing.T, file []byte) {
		got, err := tryRead(t, file)
		if (err == nil) != got.started || len(got.only(stepWrites))*6 > len(file) {
			t.Errorf("%d bytes gave %d calls and %v (started: %v)", len(file), len(got.calls), err, got.started)
		}
	})
}
