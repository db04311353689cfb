package decoder

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"hardrace/decoder/pt"
	"hardrace/internal/trace"
)

// PTWRITE payloads are put into the form that software probes would have written,
// in a scratch arena, and then merged like any other trace.

// payloads is a pt.Sink that does so.
type payloads struct {
	arena     *scratchArena
	siteMaps  siteMaps
	processes map[uint32]*sender // by pid
	all       []*sender          // those that have begun, in order
	loss      string
	err       error
}

// sender is a process whose threads send payloads.
type sender struct {
	pid, number uint32 // the number is 0 until the runtime has begun in it
	runtimeIP   uint64
	modules     []*mappedSites // the latest last
	threads     map[uint32]*sendingThread
	streams     []*recoder
	spare       []*recoder // whose threads have ended, the earliest first
	fibers      map[uint64][]frame
	hasThreads  bool
	loss        string
	// forker made the process. Until it begins, it may be running in that thread's context.
	forker *sendingThread
}

// readPerfData delivers the processes of a perf.data file.
func readPerfData(file io.ReaderAt, size int64, maps siteMaps, open func() Consumer) error {
	scratch, err := os.CreateTemp("", "hardrace-")
	if err != nil {
		return fmt.Errorf("%w; TMPDIR names another folder", err)
	}
	defer func() { _ = scratch.Close() }() // it has no name
	if err := os.Remove(scratch.Name()); err != nil {
		return err
	}
	p := &payloads{arena: &scratchArena{file: scratch}, siteMaps: maps, processes: map[uint32]*sender{}}
	if err := errors.Join(pt.Read(file, size, p), p.err); err != nil {
		return err
	}
	losses := map[uint32]string{}
	for _, s := range p.all {
		losses[s.number] = s.loss
		for _, stream := range s.streams {
			stream.finish()
		}
	}
	if err := p.arena.finish(); err != nil {
		return fmt.Errorf("%w; TMPDIR names another folder", err)
	}
	switch {
	case len(p.all) > 0:
		return (&fileArena{file: scratch, losses: losses}).read(open)
	case p.loss == "":
		return fmt.Errorf("%w: no program in it sent records; use instrument --backend ptwrite, and record with HARDRACE=perf", ErrNotTrace)
	}
	finishEmpty(open, 0, p.loss)
	return nil
}

// Start implements pt.Sink.
func (p *payloads) Start(resolution uint64) { p.arena.margin = 2*resolution + toleratedSkew }

func (p *payloads) process(pid uint32) *sender {
	s := p.processes[pid]
	if s == nil {
		s = &sender{pid: pid, threads: map[uint32]*sendingThread{}, fibers: map[uint64][]frame{}}
		p.processes[pid] = s
	}
	return s
}

func (s *sender) thread(tid uint32) *sendingThread {
	t := s.threads[tid]
	if t == nil {
		t = &sendingThread{process: s, tid: tid}
		s.threads[tid] = t
	}
	return t
}

// Fork implements pt.Sink.
func (p *payloads) Fork(parent, child pt.Task) {
	if child.PID == parent.PID {
		delete(p.process(child.PID).threads, child.TID)
		return
	}
	delete(p.processes, child.PID)
	from, to := p.process(parent.PID).thread(parent.TID), p.process(child.PID)
	to.runtimeIP, to.modules, to.forker = from.process.runtimeIP, slices.Clone(from.process.modules), from
	t := to.thread(child.TID)
	t.threadState, t.stack = from.threadState, withoutPoints(from.stack)
}

// Exec implements pt.Sink.
func (p *payloads) Exec(task pt.Task) { delete(p.processes, task.PID) }

// Gap implements pt.Sink. Any thread may have lost a release, so every process ends here.
func (p *payloads) Gap(time uint64, reason string) {
	if p.loss == "" {
		p.loss = reason
	}
	for _, s := range p.processes {
		s.lose(time, reason)
	}
}

func (s *sender) lose(time uint64, reason string) {
	if s.loss != "" {
		return
	}
	s.loss = reason
	for _, stream := range s.streams {
		stream.cutAt(time)
	}
}

// Writes implements pt.Sink.
func (p *payloads) Writes(task pt.Task, batch []pt.Write) {
	s := p.process(task.PID)
	t := s.thread(task.TID)
	for _, w := range batch {
		switch {
		case s.loss != "" || p.err != nil:
			return
		case w.Payload == magic && w.IP == 0:
			p.err = errors.New("the trace does not say where its payloads came from; record with fup_on_ptw=1")
		case w.Payload == magic && len(t.record) == 0 && (w.IP == s.runtimeIP || s.runtimeIP == 0):
			t = p.begin(t, w.IP)
			s = t.process
		case w.IP == s.runtimeIP && w.IP != 0:
			if err := p.takeWord(t, w); err != nil {
				s.lose(w.Time, "the trace is damaged: "+err.Error())
			}
		default:
			t.takePayload(w)
		}
	}
}

// begin starts a process, whose only thread is t.
func (p *payloads) begin(t *sendingThread, runtimeIP uint64) *sendingThread {
	s := t.process
	if s.number != 0 { // it has called exec, unseen
		delete(p.processes, s.pid)
		s = p.process(s.pid)
		t = s.thread(t.tid)
	}
	p.all = append(p.all, s)
	s.number, s.runtimeIP, s.forker = uint32(len(p.all)), runtimeIP, nil
	t.stream = p.streamFor(s, 0)
	return t
}

// streamFor reuses a stream whose thread ended so long ago that no clock could be that far out.
func (p *payloads) streamFor(s *sender, now uint64) *recoder {
	const longAgo = 1_000_000
	if len(s.spare) > 0 && s.spare[0].time+longAgo+p.arena.margin < now {
		stream := s.spare[0]
		s.spare = s.spare[1:]
		return stream
	}
	stream := p.arena.newRecoder(chunkHeader{process: s.number, pid: s.pid, stream: uint32(len(s.streams))})
	s.streams = append(s.streams, stream)
	return stream
}

// takeWord gathers the runtime's words into records.
func (p *payloads) takeWord(t *sendingThread, w pt.Write) error {
	if len(t.record) == 0 && w.Payload == clockPoint {
		t.stretchEnd = w.Time
		return nil
	}
	t.record = append(t.record, w.Payload)
	if size := recordWords(t.record[0]); size > chunkWords/2+chunkWords/4 {
		return errBadRecord
	} else if len(t.record) < size {
		return nil
	}
	record := t.record
	t.record = t.record[:0]
	if record[0]&pointMask == notePoint && noteType(record[0]) > noteModule {
		return t.changeState(record)
	}
	time := w.Time
	if isTicketed(record[0]) {
		time = t.stretchEnd
	}
	if t.process.forker != nil { // after vfork
		t = t.process.forker
	}
	if t.process.number == 0 || t.process.loss != "" {
		return nil
	}
	if record[0]&pointMask == notePoint {
		return p.takeNote(t, record, w.Time)
	}
	place := t.places[uint16(record[0]&pointMask)]
	if place == nil {
		return errBadRecord
	}
	if t.stream == nil {
		t.stream = p.streamFor(t.process, w.Time)
	}
	t.write(place, record[0]&^pointMask, record[1:], time)
	if place.kind == trace.End {
		t.process.spare, t.stream = append(t.process.spare, t.stream), nil
	}
	return nil
}

func (p *payloads) takeNote(t *sendingThread, note []uint64, time uint64) error {
	if noteType(note[0]) == noteDefine {
		return t.define(note[1:])
	}
	module, err := parseModule(note[1:])
	if err != nil {
		return err
	}
	if t.stream == nil {
		t.stream = p.streamFor(t.process, time)
	}
	t.stream.put(time, note[0], note[1:])
	if module.Manifest != nil && module.Manifest.SiteMap != "" {
		sites, err := p.siteMaps.load(module)
		if err != nil {
			p.err = err
			return nil
		}
		t.process.modules, t.recent = append(t.process.modules, sites), nil
	}
	return nil
}
