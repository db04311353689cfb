// Package futex sleeps on, and wakes, a word of memory that is shared with a traced process.
package futex

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const wait, wake = 0, 1

// Everyone is a count for Wake.
const Everyone = math.MaxInt32

// Word is what the kernel can sleep on.
type Word interface{ uint32 | atomic.Uint32 }

// Wait sleeps unless the word has changed from seen. It has no result: however a wait ends, its caller looks again.
func Wait[W Word](word *W, seen uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(limit.Nanoseconds())
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), wait, uintptr(seen), uintptr(unsafe.Pointer(&timeout)), 0, 0)
}

// Wake wakes up to count sleepers.
func Wake[W Word](word *W, count uint32) {
	_, _, _ = unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), wake, uintptr(count))
}
