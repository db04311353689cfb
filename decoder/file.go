package decoder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"hardrace/decoder/pt"
)

const (
	reasonTruncated = "the trace file is truncated"
	reasonGrowing   = "the trace is still being written; it was read as far as it had got"
)

// errBlank marks a file whose writer never got as far as the header.
var errBlank = fmt.Errorf("%w: the file is blank", ErrNotTrace)

// ReadFile delivers each process of a trace file, in turn, to a Consumer of
// its own. The file may still be being written.
func ReadFile(path string, open func() Consumer) error {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	var head [wordSize]byte
	if n, _ := file.ReadAt(head[:], 0); pt.IsPerfData(head[:n]) {
		err = readPerfData(file, sizeOnceWritten(file), siteMapsNear(path), open)
	} else if isLocked(file) {
		err = newRingReader(file, open).readGrowing()
	} else {
		readAhead(file)
		err = readArena(file, open)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func openRegular(path string, flags int) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe could wait for ever
		return nil, fmt.Errorf("%s: %w: not a regular file", path, ErrNotTrace)
	}
	return os.OpenFile(path, flags, 0)
}

// isLocked reports whether the file's writer is still there. It locks the file before giving it a size.
func isLocked(file *os.File) bool {
	size, _ := file.Seek(0, io.SeekEnd)
	return size > 0 && lockIsHeld(file)
}

func lockIsHeld(file *os.File) bool {
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// sizeOnceWritten gives a collector whose program has just ended the time to finish.
// It holds a lock until then.
func sizeOnceWritten(file *os.File) int64 {
	const patience, pause = 5 * time.Second, 5 * time.Millisecond
	for start := time.Now(); time.Since(start) < patience && lockIsHeld(file); {
		time.Sleep(pause)
	}
	size, _ := file.Seek(0, io.SeekEnd) // with none, the file is found to be truncated
	return size
}

// readAhead starts to fetch a trace that its writer dropped from the page cache.
// Chunks are not read in order, so the kernel would fetch them one by one.
func readAhead(file *os.File) {
	const step, most = 1 << 20, 4 << 30
	for offset := int64(0); offset < most; offset += step {
		// A file that was extended in advance ends in a hole.
		if _, err := file.Seek(offset, unix.SEEK_DATA); err != nil {
			return
		}
		_ = unix.Fadvise(int(file.Fd()), offset, step, unix.FADV_WILLNEED) // only advice
	}
}

// fileArena is the store of version 1. It copies chunks out of a file, so that memory does
// not follow its length and a file that shrinks raises no SIGBUS.
type fileArena struct {
	file   io.ReaderAt
	header arenaHeader       // as it was when reading began
	loss   string            // what every process in the file suffers
	losses map[uint32]string // what else each does, by its number
}

// chain is what the chunk headers say about a stream before it is read.
type chain struct {
	first, last chunkHeader
	start, end  uint32 // their chunk numbers; start is 0 if the first is missing
	// needed is the highest sequence number that has committed records. A
	// writer may die after starting a chunk and before linking it.
	needed uint32
}

func readArena(file io.ReaderAt, open func() Consumer) error {
	return (&fileArena{file: file}).read(open)
}

func (a *fileArena) read(open func() Consumer) error {
	if err := a.readHeader(); err != nil {
		return err
	}
	if a.header.version == ringVersion {
		return newRingReader(a.file, open).drain()
	}
	processes, err := a.index()
	if err != nil {
		return err
	}
	if len(processes) == 0 && a.loss != "" {
		finishEmpty(open, 0, a.loss)
	}
	w := &workspace{store: a, open: open}
	for _, number := range slices.Sorted(maps.Keys(processes)) {
		a.readProcess(w, processes[number])
	}
	return nil
}

// readAt is ReadAt with no error at the end of the file.
func readAt(file io.ReaderAt, into []byte, offset int64) (int, error) {
	n, err := file.ReadAt(into, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (a *fileArena) readHeader() error {
	raw := bytesOf(&a.header)
	n, err := readAt(a.file, raw, 0)
	switch {
	case err != nil:
		return err
	case a.header.magic == 0:
		return errBlank
	case a.header.magic != magic:
		return ErrNotTrace
	case n < len(raw):
		a.loss = reasonTruncated
	case a.header.version != chainVersion && a.header.version != ringVersion:
		return fmt.Errorf("%w %d: this hardrace reads versions up to %d; use the one that instrumented the program",
			ErrVersion, a.header.version, ringVersion)
	case a.header.stopped != recording:
		a.loss = stopReason(a.header.stopped)
	}
	return nil
}

// index reads every chunk header, and returns the chains by process and stream.
func (a *fileArena) index() (map[uint32]map[uint32]*chain, error) {
	processes := map[uint32]map[uint32]*chain{}
	var header chunkHeader
	for i := range a.header.chunks {
		number := i + 1
		n, err := readAt(a.file, bytesOf(&header), chunkOffset(number))
		if err != nil {
			return nil, err
		}
		if n < chunkHeaderSize {
			break
		}
		if header.serial == 0 {
			continue
		}
		if processes[header.process] == nil {
			processes[header.process] = map[uint32]*chain{}
		}
		c := processes[header.process][header.stream]
		if c == nil {
			c = new(chain)
			processes[header.process][header.stream] = c
		}
		if header.sequence == 0 {
			if c.start != 0 {
				a.loss = cmp.Or(a.loss, "the trace is damaged: a stream starts twice")
			}
			c.first, c.start = header, number
		}
		if header.sequence >= c.last.sequence {
			c.last, c.end = header, number
		}
		if header.commit != 0 {
			c.needed = max(c.needed, header.sequence)
		}
	}
	n, err := readAt(a.file, make([]byte, 1), chunkOffset(a.header.chunks)+chunkSize-1)
	if n == 0 && a.header.chunks > 0 {
		a.loss = cmp.Or(a.loss, reasonTruncated)
	}
	return processes, err
}

func (a *fileArena) readProcess(w *workspace, chains map[uint32]*chain) {
	numbers := slices.Sorted(maps.Keys(chains))
	p := w.newProcess(chains[numbers[0]].last.pid)
	p.lose(cmp.Or(a.loss, a.losses[chains[numbers[0]].last.process]))
	for _, number := range numbers {
		if c := chains[number]; c.start != 0 {
			p.addStream(c.start, c.first)
		} else {
			p.lose(fmt.Sprintf("the trace is damaged: the start of stream %d is missing", number))
		}
	}
	p.drain()
	for _, s := range p.streams {
		if !s.parked && s.sequence < chains[s.stream].needed {
			p.lose(s.describe(errMissingChunk))
		}
	}
	// Streams read at different times seem to have holes and broken links.
	if a.changed(chains) {
		p.loss = cmp.Or(a.loss, reasonGrowing)
	}
	p.finish()
}

// changed reports whether a writer has been at work since the file was indexed.
func (a *fileArena) changed(chains map[uint32]*chain) bool {
	var arena arenaHeader
	if _, err := readAt(a.file, bytesOf(&arena), 0); err != nil || arena != a.header {
		return true
	}
	var last chunkHeader
	for _, c := range chains {
		if _, err := readAt(a.file, bytesOf(&last), chunkOffset(c.end)); err != nil || last != c.last {
			return true
		}
	}
	return false
}

func (a *fileArena) load(c *cursor) (chunkHeader, []uint64, error) {
	number, buffer := c.chunk, &c.buffer
	if number > a.header.chunks {
		return chunkHeader{}, nil, errMissingChunk
	}
	if *buffer == nil {
		*buffer = make([]uint64, chunkSize/wordSize)
	}
	raw := wordBytes(*buffer)
	n, err := readAt(a.file, raw, chunkOffset(number))
	if err != nil || n < chunkHeaderSize {
		return chunkHeader{}, nil, cmp.Or(err, errMissingChunk)
	}
	var header chunkHeader
	copy(bytesOf(&header), raw)
	return header, (*buffer)[chunkHeaderSize/wordSize : n/wordSize], nil
}

func (a *fileArena) release(uint32) {}
