package decoder

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"hardrace/internal/futex"
)

const (
	sharedName     = "hardrace-run"
	sharedSize     = 4 << 30
	sharedCapacity = (sharedSize - headerSize) / chunkSize

	// Without FUTEX_PRIVATE_FLAG: the other side is another process.
)

// sharedArena is a store in memory that running programs write to. They can
// scribble on it, so no number found there is trusted.
type sharedArena struct {
	file     *os.File
	memory   []byte
	header   *arenaHeader
	released int // chunks given back so far
}

func newSharedArena() (*sharedArena, error) {
	fd, err := unix.MemfdCreate(sharedName, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	a := &sharedArena{file: os.NewFile(uintptr(fd), sharedName)}
	if err := a.mapMemory(fd); err != nil {
		return nil, errors.Join(err, a.file.Close())
	}
	a.header = (*arenaHeader)(unsafe.Pointer(&a.memory[0]))
	*a.header = arenaHeader{magic: magic, version: chainVersion, capacity: sharedCapacity, reader: uint32(os.Getpid())}
	return a, nil
}

func (a *sharedArena) mapMemory(fd int) (err error) {
	if err := unix.Ftruncate(fd, sharedSize); err != nil {
		return fmt.Errorf("ftruncate: %w", err)
	}
	// A program that truncated the descriptor would kill its reader with SIGBUS.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK); err != nil {
		return fmt.Errorf("seal: %w", err)
	}
	if a.memory, err = unix.Mmap(fd, 0, sharedSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return fmt.Errorf("mmap: %w", err)
	}
	return nil
}

func (a *sharedArena) close() error {
	a.stop()
	return errors.Join(unix.Munmap(a.memory), a.file.Close())
}

// stop tells writers not to wait for the reader any more.
func (a *sharedArena) stop() { atomic.CompareAndSwapUint32(&a.header.stopped, recording, stopReader) }

// chunk returns nil unless the arena has a chunk of this number.
func (a *sharedArena) chunk(number uint32) *chunk {
	if number == 0 || number > sharedCapacity {
		return nil
	}
	return (*chunk)(unsafe.Pointer(&a.memory[chunkOffset(number)]))
}

func (a *sharedArena) load(c *cursor) (chunkHeader, []uint64, error) { return a.look(c.chunk) }

func (a *sharedArena) look(number uint32) (chunkHeader, []uint64, error) {
	c := a.chunk(number)
	if c == nil {
		return chunkHeader{}, nil, errMissingChunk
	}
	header := chunkHeader{serial: atomic.LoadUint32(&c.serial)}
	header.process, header.pid, header.stream, header.sequence = c.process, c.pid, c.stream, c.sequence
	header.link, header.ending = c.link, c.ending
	header.next = atomic.LoadUint32(&c.next) // first: once it is set, commit is final
	header.commit = atomic.LoadUint32(&c.commit)
	return header, c.words[:], nil
}

func (a *sharedArena) release(number uint32) {
	c := a.chunk(number)
	atomic.StoreUint32(&c.serial, 0)
	if atomic.LoadUint32(&c.waiting) != 0 {
		futex.Wake(&c.serial, futex.Everyone)
	}
	for {
		free := atomic.LoadUint64(&a.header.free)
		atomic.StoreUint32(&c.link, uint32(free))
		if atomic.CompareAndSwapUint64(&a.header.free, free, (free>>32+1)<<32|uint64(number)) {
			break
		}
	}
	a.released++
}

// awaitDoorbell sleeps unless the doorbell has rung since it read rings.
func (a *sharedArena) awaitDoorbell(rings uint32, limit time.Duration) {
	futex.Wait(&a.header.doorbell, rings, limit)
}
