package decoder

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hardrace/internal/trace"
)

const (
	reasonLeft = "the trace was not read to its end"
	// longestStart is how long a process may take from making its subfolder to writing a header.
	longestStart = 10 * time.Second
)

// ListTraces returns the subfolders of a trace folder that processes have made, and the mark
// of evicted ones, whose Tail delivers only that loss. A folder that does not exist has none.
func ListTraces(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var folders []string
	for _, entry := range entries {
		if isEvictionMark(entry) || entry.IsDir() && !isHidden(entry) && processFolder.MatchString(entry.Name()) {
			folders = append(folders, filepath.Join(dir, entry.Name()))
		}
	}
	return folders, err
}

// Progress has the totals of a Tail.
type Progress struct {
	Records      uint64 // accesses and events delivered
	LostBytes    uint64 // overwritten or damaged before they were read
	BacklogBytes uint64 // written and not yet read
	Loss         string // the first reason why something is missing
	Behind       bool   // Poll stopped with work left
	Ended        bool   // the process has gone, and every Consumer is finished
}

// Tail follows the trace in one process's subfolder while it is being written. The writer never
// waits for it. Traces of PTWRITE and of version 1 are delivered when their process has ended.
type Tail struct {
	folder   string
	open     func() Consumer
	file     *os.File
	identity fs.FileInfo
	ring     *ringReader
	progress Progress
	// droppedBefore counts the chunks that were overwritten before the first poll.
	droppedBefore uint64
}

// Follow starts at what no earlier Tail has released, or somewhat before.
func Follow(folder string, open func() Consumer) *Tail { return &Tail{folder: folder, open: open} }

// Poll delivers a bounded amount of what is new, and does not wait for more.
func (t *Tail) Poll() (Progress, error) {
	var err error
	if t.ring == nil && !t.progress.Ended {
		err = t.start()
	}
	if err == nil && t.ring != nil && !t.progress.Ended {
		err = t.advance()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", t.folder, err)
	}
	return t.progress, err
}

// counted tallies the records and losses of a trace that is read whole.
func (t *Tail) counted() Consumer { return &tally{t.open(), &t.progress} }

func (t *Tail) start() error {
	if filepath.Base(t.folder) == evictionMark {
		finishEmpty(t.counted, 0, reasonEvicted)
		t.progress.Ended = true
		return nil
	}
	path := traceIn(t.folder)
	var err error
	if t.identity, err = os.Stat(path); err != nil || t.identity.Size() == 0 {
		return t.awaitHeader()
	}
	file, err := openRegular(path, os.O_RDWR)
	if err != nil {
		return err
	}
	var header arenaHeader
	if _, err = readAt(file, bytesOf(&header), 0); err == nil && header.magic == magic && header.version == ringVersion {
		t.file, t.ring = file, newRingReader(file, t.open)
		t.ring.skipsConsumed, t.droppedBefore = true, uint64(header.dropped)
		return t.ring.refresh()
	}
	// Version 1 has no lock.
	isRunning := isLocked(file) || header.magic == magic && header.version == chainVersion && isAlive(folderPID(t.folder))
	if err = errors.Join(err, file.Close()); err != nil || isRunning {
		return err
	}
	if header.magic == 0 {
		return t.awaitHeader()
	}
	err = ReadFile(path, t.counted)
	t.progress.Ended = err == nil
	return err
}

func isAlive(pid int) bool { return pid > 0 && !errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

func (t *Tail) awaitHeader() error {
	info, err := os.Stat(t.folder)
	if errors.Is(err, fs.ErrNotExist) {
		t.progress.Ended = true
		return nil
	}
	if err != nil || time.Since(info.ModTime()) < longestStart {
		return err
	}
	if entries, err := os.ReadDir(t.folder); err != nil || len(entries) > 0 && !holdsTrace(t.folder) {
		return cmp.Or(err, ErrNotTrace)
	}
	finishEmpty(t.counted, folderPID(t.folder), reasonUnrecorded)
	t.progress.Ended = true
	return nil
}

func (t *Tail) advance() error {
	r, progress := t.ring, &t.progress
	isRunning := isLocked(t.file)
	if err := r.step(); err != nil {
		return err
	}
	processes := r.processes
	if !isRunning && !r.behind {
		if err := r.drain(); err != nil {
			return err
		}
		progress.Ended = true
	}
	var lost uint64
	for _, p := range processes {
		lost += p.lostChunks
		progress.Loss = cmp.Or(progress.Loss, p.loss)
		if p.lostChunks > 0 {
			progress.Loss = cmp.Or(progress.Loss, p.gapLoss)
		}
	}
	if lost += t.droppedBefore; t.droppedBefore > 0 {
		progress.Loss = cmp.Or(progress.Loss, reasonOverwritten)
	}
	progress.Loss = cmp.Or(progress.Loss, r.loss)
	progress.Records, progress.LostBytes, progress.BacklogBytes, progress.Behind = r.work.records, lost*chunkSize, r.backlog(), r.behind
	return nil
}

// Release lets the writer reuse what has been delivered, and removes the subfolder of a process that has ended.
func (t *Tail) Release() error {
	if t.progress.Ended {
		return t.remove()
	}
	if t.ring == nil {
		return nil
	}
	serial, consumed := t.ring.releasable(), t.ring.header.consumed
	if serial == 0 || consumed != 0 && notAfter(serial, consumed) || t.ring.loss == reasonTruncated {
		return nil
	}
	_, err := t.file.WriteAt(binary.LittleEndian.AppendUint32(nil, serial), int64(unsafe.Offsetof(arenaHeader{}.consumed)))
	return err
}

// remove leaves whatever else has been put in the folder, such as a newer trace of the same name.
func (t *Tail) remove() error {
	folder := t.folder
	if path := traceIn(folder); path != "" {
		if info, err := os.Stat(path); err != nil || t.identity == nil || !os.SameFile(info, t.identity) {
			return nil //nolint:nilerr // it has gone already
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		t.identity = nil
	}
	if err := os.Remove(folder); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}

// Close finishes the consumers that are still open. It releases nothing.
func (t *Tail) Close() error {
	if t.ring == nil {
		return nil
	}
	if !t.progress.Ended {
		t.ring.finish(reasonLeft)
	}
	t.ring = nil
	return t.file.Close()
}

type tally struct {
	Consumer
	progress *Progress
}

func (t *tally) Accesses(thread trace.ThreadID, batch []trace.Access) {
	t.progress.Records += uint64(len(batch))
	t.Consumer.Accesses(thread, batch)
}

func (t *tally) Event(event trace.Event) {
	t.progress.Records++
	t.Consumer.Event(event)
}

func (t *tally) Finish(outcome Outcome) {
	if len(outcome.Losses) > 0 {
		t.progress.Loss = cmp.Or(t.progress.Loss, outcome.Losses[0].Reason)
	}
	t.Consumer.Finish(outcome)
}
