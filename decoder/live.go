package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/internal/futex"
)

const (
	// idlePolls must pass with no chunk finished before the reader sleeps, since
	// a poll delivers only what an earlier one has seen.
	idlePolls = 3
	// idleWait lets records accumulate: each look at a chunk takes a cache line
	// away from its writer.
	idleWait      = 2 * time.Millisecond
	checkInterval = 50 * time.Millisecond
	// stallChecks is for how many checks a writer may wait on an idle reader.
	stallChecks = 100
)

const reasonHeldUp = "a thread was held up while recording, so part of the run could not be put in order"

// Live reads the trace of running programs through shared memory.
type Live struct {
	arena       *sharedArena
	work        *workspace
	processes   []*liveProcess // in order of appearance
	byNumber    map[uint32]*liveProcess
	byPID       map[int]*liveProcess // the latest
	stallChecks int
	// lossStated says that some Outcome has carried the reason for a stop.
	lossStated bool
	closing    sync.Mutex // keeps the arena mapped for Wake
}

type liveProcess struct {
	*process
	number uint32
	dead   bool
	// A stream that holds its writer back has been at stalledAt for stalledFor checks.
	stalledAt  streamPosition
	stalledFor int
}

type streamPosition struct {
	stream, sequence uint32
	at               int
}

// NewLive creates an empty arena.
func NewLive() (*Live, error) {
	arena, err := newSharedArena()
	if err != nil {
		return nil, fmt.Errorf("create shared memory for the trace: %w", err)
	}
	return &Live{
		arena:       arena,
		byNumber:    map[uint32]*liveProcess{},
		byPID:       map[int]*liveProcess{},
		stallChecks: stallChecks,
	}, nil
}

// File is the arena, for traced programs to map. It belongs to l.
func (l *Live) File() *os.File { return l.arena.file }

// SetCollector gives programs that were rewritten for PTWRITE the command that
// starts a collector. Without one they use software probes.
func (l *Live) SetCollector(command []string) {
	copy(l.arena.memory[commandOffset:headerSize-2], strings.Join(command, "\x00"))
}

// Wake makes Drain look again at once, and ask writersGone if it is idle. Any
// goroutine may call it, even after Close.
func (l *Live) Wake() {
	l.closing.Lock()
	defer l.closing.Unlock()
	if l.arena.memory != nil {
		atomic.AddUint32(&l.arena.header.doorbell, 1)
		futex.Wake(&l.arena.header.doorbell, 1)
	}
}

// Close tells any writers that are left to stop recording, and frees the
// arena. It must not be called during Drain.
func (l *Live) Close() error {
	l.closing.Lock()
	defer l.closing.Unlock()
	if l.arena.memory == nil {
		return os.ErrClosed
	}
	err := l.arena.close()
	l.arena.memory = nil
	return err
}

// Drain delivers each process to a Consumer of its own as the programs run,
// and returns once writersGone has said true and all is delivered. It asks
// only when it has nothing else to do.
func (l *Live) Drain(open func() Consumer, writersGone func() bool) error {
	if l.arena.memory == nil {
		return os.ErrClosed
	}
	l.work = &workspace{store: l.arena, open: open}
	lastCheck := time.Now()
	for {
		rings, released := atomic.LoadUint32(&l.arena.header.doorbell), l.arena.released
		for range idlePolls {
			l.takeAnnounced()
			for _, p := range l.processes {
				l.serve(p)
			}
		}
		idle := l.arena.released == released
		if idle && writersGone() {
			break
		}
		if time.Since(lastCheck) >= checkInterval {
			l.check(idle)
			lastCheck = time.Now()
		}
		if idle {
			l.arena.awaitDoorbell(rings, idleWait)
		}
	}
	l.takeAnnounced()
	for _, p := range l.processes {
		// The chunks are not freed, in case some writer has outlived the run.
		l.finish(p)
	}
	l.processes = nil
	if reason := l.stopReason(); reason != "" && !l.lossStated {
		finishEmpty(open, 0, reason)
	}
	return nil
}

func (l *Live) stopReason() string {
	if stopped := atomic.LoadUint32(&l.arena.header.stopped); stopped != recording {
		return stopReason(stopped)
	}
	return ""
}

// takeAnnounced adopts the streams that have started since the last call.
func (l *Live) takeAnnounced() {
	if atomic.LoadUint32(&l.arena.header.announced) == 0 {
		return
	}
	type announcement struct {
		number uint32
		header chunkHeader
	}
	var taken []announcement
	for number := atomic.SwapUint32(&l.arena.header.announced, 0); number != 0; {
		header, _, err := l.arena.look(number)
		if err != nil || header.serial == 0 || len(taken) == sharedCapacity {
			l.arena.stop() // streams are lost, and their writers must not wait
			return
		}
		taken = append(taken, announcement{number, header})
		number = header.link
	}
	for _, a := range slices.Backward(taken) {
		l.processOf(a.header).addStream(a.number, a.header)
	}
}

func (l *Live) processOf(header chunkHeader) *liveProcess {
	if p := l.byNumber[header.process]; p != nil {
		return p
	}
	p := &liveProcess{process: l.work.newProcess(header.pid), number: header.process}
	if earlier := l.byPID[p.pid]; earlier != nil {
		earlier.dead = true // it called exec, or its pid has been reused
	}
	l.byNumber[p.number], l.byPID[p.pid] = p, p
	l.processes = append(l.processes, p)
	return p
}

func (l *Live) serve(p *liveProcess) {
	if p.loss == "" {
		p.poll()
	}
	if p.loss != "" {
		// What follows a loss cannot be ordered, but the program must go on.
		for _, s := range p.streams {
			l.discard(s, false)
		}
	}
}

// discard frees a stream's full chunks unread, and its last if the writer is gone.
func (l *Live) discard(s *stream, writerGone bool) {
	s.broken, s.parked = true, false
	for s.chunk != 0 {
		s.at, s.peeked = 0, 0
		if err := s.load(l.arena, false); err != nil {
			l.arena.stop() // the rest of the chain cannot be found
			s.chunk = 0
			return
		}
		if s.next == 0 && !writerGone {
			return
		}
		l.arena.release(s.chunk)
		s.step()
	}
}

// check ends the processes that have died, and those that cannot go on.
func (l *Live) check(idle bool) {
	for _, p := range l.processes {
		p.dead = p.dead || errors.Is(unix.Kill(p.pid, 0), unix.ESRCH)
		if watcher, ok := p.consumer.(Watcher); ok && !p.dead && p.loss == "" && l.stopReason() == "" {
			watcher.Watch(p.pid)
		}
		if idle && !p.dead {
			l.watchStall(p)
		}
	}
	l.takeAnnounced() // the dead may have started streams since the last look
	l.processes = slices.DeleteFunc(l.processes, func(p *liveProcess) bool {
		if p.dead {
			l.finish(p)
			for _, s := range p.streams {
				l.discard(s, true)
			}
		}
		return p.dead
	})
}

// watchStall gives up on a process in which a writer waits for the reader, and
// the reader for a ticket that is not being written: a signal handler may have
// interrupted its holder and be waiting for that very writer.
func (l *Live) watchStall(p *liveProcess) {
	index := slices.IndexFunc(p.streams, func(s *stream) bool {
		return s.parked && atomic.LoadUint32(&l.arena.chunk(s.chunk).waiting) != 0
	})
	if index < 0 {
		return
	}
	s := p.streams[index]
	if position := (streamPosition{s.stream, s.sequence, s.at}); position != p.stalledAt {
		p.stalledAt, p.stalledFor = position, 0
	}
	if p.stalledFor++; p.stalledFor >= l.stallChecks {
		p.lose(cmp.Or(l.stopReason(), reasonHeldUp))
	}
}

func (l *Live) finish(p *liveProcess) {
	if p.loss == "" {
		p.drain()
	}
	if reason := l.stopReason(); reason != "" {
		p.lose(reason)
		l.lossStated = true
	}
	p.finish()
	delete(l.byNumber, p.number)
	if l.byPID[p.pid] == p {
		delete(l.byPID, p.pid)
	}
}
