package monitor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const ledgerName = ".monitor.json"

// folder is the lock on a trace folder. The monitor never makes the folder: its
// owner and mode are for the programs to choose.
type folder struct {
	path   string
	locked *os.File // nil while there is no folder
}

// LedgerPath is the file in a trace folder that holds a monitor's findings.
func LedgerPath(dir string) string { return filepath.Join(dir, ledgerName) }

func (f *folder) ledgerPath() string { return LedgerPath(f.path) }

func (f *folder) isHeld() bool { return f.locked != nil }

// hold locks whichever folder is at the path now, and reports whether that is a new one.
func (f *folder) hold() (isNew bool, err error) {
	if f.isHeld() {
		held, heldErr := f.locked.Stat()
		if present, err := os.Stat(f.path); err == nil && heldErr == nil && os.SameFile(held, present) {
			return false, nil
		}
		f.leave()
	}
	fd, err := unix.Open(f.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		f.locked = os.NewFile(uintptr(fd), f.path)
		err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	}
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, unix.EWOULDBLOCK):
		err = errors.New("another monitor is following this folder; stop that one first")
	case errors.Is(err, unix.ENOTDIR):
		err = errors.New("not a folder; name the one that HARDRACE_DIR names")
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w; run the monitor as the user of the traced programs", err)
	}
	f.leave()
	return false, fmt.Errorf("%s: %w", f.path, err)
}

// sweep removes the temporary files of monitors that were killed as they stored the ledger.
func (f *folder) sweep() {
	entries, _ := os.ReadDir(f.path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "."+ledgerName) {
			_ = os.Remove(filepath.Join(f.path, entry.Name()))
		}
	}
}

func (f *folder) leave() {
	if f.isHeld() {
		_ = f.locked.Close()
		f.locked = nil
	}
}
