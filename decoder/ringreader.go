package decoder

import (
	"cmp"
	"io"
	"math"
	"slices"
	"time"

	"hardrace/internal/trace"
)

const (
	// chunksAtOnce bounds the work of one step.
	chunksAtOnce = 256
	mostPolls    = 64
	// longestStall is how long a stream may wait for a ticket before its process tries another era.
	longestStall = 5 * time.Second
)

// ringReader delivers the processes of a ring, whether or not they are running.
type ringReader struct {
	ringFile
	work      workspace
	processes []*ringProcess
	adopted   map[streamKey]bool
	behind    bool
	scannedAt time.Time
}

type ringProcess struct {
	*process
	stillness
	stalled      streamPosition
	stalledSince time.Time
}

func newRingReader(file io.ReaderAt, open func() Consumer) *ringReader {
	r := &ringReader{
		ringFile: ringFile{file: file, slots: map[streamKey][]slot{}, bad: map[chunkKey]bool{}},
		adopted:  map[streamKey]bool{},
	}
	r.work = workspace{store: &r.ringFile, open: open}
	return r
}

// refresh scans the file, and adopts the streams that are new.
func (r *ringReader) refresh() error {
	for attempt := 0; attempt == 0 || attempt < rescans && !r.writerGone && r.lacksStreams(); attempt++ {
		if err := r.scan(); err != nil {
			return err
		}
	}
	r.scannedAt = time.Now()
	r.adopt()
	return nil
}

func (r *ringReader) adopt() {
	r.settled = r.header.serials
	if len(r.adopted) < len(r.slots) {
		for _, key := range r.streams() {
			if !r.adopted[key] {
				r.adopted[key] = true
				r.processOf(key).addStream(0, chunkHeader{process: key.process, stream: key.stream})
			}
		}
	}
	if !r.lacksStreams() {
		return
	}
	for _, p := range r.processes {
		missing := uint32(0)
		for r.adopted[streamKey{p.number, missing}] {
			missing++
		}
		p.lose(cmp.Or(r.loss, reasonNoStream))
		p.miss(missing, 0)
	}
}

func (r *ringReader) processOf(key streamKey) *ringProcess {
	if last := len(r.processes) - 1; last >= 0 && r.processes[last].number == key.process {
		return r.processes[last]
	}
	if at := slices.IndexFunc(r.processes, func(p *ringProcess) bool { return p.number == key.process }); at >= 0 {
		return r.processes[at]
	}
	var pid uint32
	if slots := r.slots[key]; len(slots) > 0 {
		pid = slots[0].pid
	}
	p := &ringProcess{process: r.work.newProcess(pid)}
	p.ring, p.number, p.known = &r.ringFile, key.process, map[trace.ModuleID]bool{}
	r.processes = append(r.processes, p)
	return p
}

// step delivers some of what a running process has written. It sets behind if there is more.
func (r *ringReader) step() error {
	now := time.Now()
	r.work.counts = true
	hasMarks := false
	for _, p := range r.processes {
		hasMarks = p.markOpenStretches(now) || hasMarks
	}
	r.allowance = chunksAtOnce
	idle := 0
	for polls := 0; polls < mostPolls && idle < 2 && r.allowance > 0 && (polls < 2 || r.hasSettledChunks()); polls++ {
		header, err := r.readHeader()
		// A scan costs as much as the file is long, so a backlog is worked off without one.
		isStale := header != r.header && (!r.behind || now.Sub(r.scannedAt) > time.Second)
		if err == nil && (header.streams > uint32(len(r.adopted)) || polls == 0 && (isStale || hasMarks)) {
			err = r.refresh()
		}
		if err != nil {
			return err
		}
		r.adopt()
		before := r.work.records + uint64(chunksAtOnce-r.allowance)
		for _, p := range r.processes {
			p.setTargets()
			// A process that has been overtaken would soon be again, if it took the oldest era.
			if !p.halted || p.resume(p.gaps > 0 || p.reached > 0) {
				p.poll()
			}
		}
		if idle++; before != r.work.records+uint64(chunksAtOnce-r.allowance) {
			idle = 0
		}
	}
	r.behind = idle < 2 && (r.allowance == 0 || r.hasSettledChunks())
	for _, p := range r.processes {
		p.deliverMarked(now)
		if !r.behind {
			p.watchStall(now)
		}
	}
	return nil
}

// hasSettledChunks reports whether some stream has yet to leave a chunk that the last scan saw finished.
func (r *ringReader) hasSettledChunks() bool {
	for _, p := range r.processes {
		for _, s := range p.streams {
			if slots := r.from(s.name(), s.sequence); len(slots) > 0 && slots[0].next != 0 {
				return true
			}
		}
	}
	return false
}

func (p *ringProcess) watchStall(now time.Time) {
	index := slices.IndexFunc(p.streams, func(s *stream) bool { return s.parked })
	if index < 0 {
		p.stalledSince = now
		return
	}
	s := p.streams[index]
	if position := (streamPosition{s.stream, s.sequence, s.at}); position != p.stalled {
		p.stalled, p.stalledSince = position, now
	}
	if now.Sub(p.stalledSince) > longestStall && p.resume(true) {
		p.lose(reasonHeldUp)
	}
}

// backlog is how many bytes the last scan saw that have not been delivered.
func (r *ringReader) backlog() (bytes uint64) {
	for _, p := range r.processes {
		for _, s := range p.streams {
			if slots := r.from(s.name(), s.sequence); len(slots) > 0 {
				last := slots[len(slots)-1]
				ahead := int64(min(int(last.sequence-s.sequence), len(slots)-1))*chunkSize + int64(last.commit) - int64(s.at*wordSize)
				bytes += uint64(max(ahead, 0))
			}
		}
	}
	return bytes
}

// releasable returns the serial up to which chunks are needed neither now nor to resume after a restart, or 0.
func (r *ringReader) releasable() uint32 {
	serial := r.settled
	keep := func(finished uint32) {
		if notAfter(finished, serial) {
			serial = finished - 1
		}
	}
	for _, p := range r.processes {
		for _, s := range p.streams {
			if slots := r.from(s.name(), s.sequence); len(slots) > 0 && slots[0].next != 0 {
				keep(slots[0].next)
			}
			if slots := r.slots[s.name()]; p.opened == 0 && len(slots) > 0 && slots[0].next != 0 {
				keep(slots[0].next)
			}
		}
		if p.opened != 0 {
			keep(p.opened + 1)
		}
	}
	return serial
}

// drain delivers all that is left, now that the writer has gone.
func (r *ringReader) drain() error {
	r.writerGone, r.allowance = true, math.MaxInt
	header, err := r.readHeader()
	if err != nil {
		return err
	}
	if n, _ := readAt(r.file, make([]byte, 1), chunkOffset(header.chunks+1)-1); n == 0 && !r.mayEndShort(header) {
		r.loss = cmp.Or(r.loss, reasonTruncated)
	}
	if err := r.refresh(); err != nil {
		return err
	}
	for _, p := range r.processes {
		for p.drain(); (p.halted || p.stuck()) && p.resume(false); p.drain() {
			if p.gapLoss == "" {
				p.lose(reasonDisorder)
			}
		}
		for _, s := range p.streams {
			if rest := r.from(s.name(), s.sequence+1); !p.halted && !s.parked && slices.ContainsFunc(rest, func(s slot) bool { return s.commit != 0 }) {
				p.lose(s.describe(errMissingChunk))
			}
		}
	}
	r.finish("")
	return nil
}

// mayEndShort reports whether a writer may have been copying chunks to the end of the file when it died.
func (r *ringReader) mayEndShort(header arenaHeader) bool {
	const leftInPlace = 4
	if header.chunks <= leftInPlace+1 {
		return header.chunks == 0
	}
	n, _ := readAt(r.file, make([]byte, 1), chunkOffset(header.chunks-min(header.streams, header.chunks-leftInPlace)+1)-1)
	return n > 0
}

// finish ends every process, with one more loss if there is one.
func (r *ringReader) finish(loss string) {
	if len(r.processes) == 0 && (r.loss != "" || r.lacksStreams()) {
		finishEmpty(r.work.open, 0, cmp.Or(r.loss, reasonNoStream))
	}
	r.work.origin = r.origin()
	for _, p := range r.processes {
		p.loss = cmp.Or(r.loss, p.loss, loss)
		if p.halted {
			p.lose(p.gapLoss)
		}
		p.finish()
	}
	r.processes = nil
}

// readGrowing delivers what a running process had written when it was called.
func (r *ringReader) readGrowing() error {
	if err := r.refresh(); err != nil {
		return err
	}
	for steps := r.header.chunks/chunksAtOnce + mostPolls; steps > 0; steps-- {
		if err := r.step(); err != nil {
			return err
		}
		if !r.behind {
			break
		}
	}
	for _, p := range r.processes {
		p.hurried = true
	}
	err := r.step()
	r.finish(reasonGrowing)
	return err
}
