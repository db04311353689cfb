package collect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hardrace/internal/perfdata"
)

const (
	// FileName is the name of the recording in a process's folder.
	FileName = "perf.data"
	// slack covers a drain's own headers, and a last record to say why it stopped.
	slack = 512
	// Others may be filling the folder too, so it is measured again whenever
	// this file has used up such a share of the room that was left.
	roomShares = 64
)

// Destination says where to record: in Dir/Name-PID/perf.data, as long as all
// of Dir stays within MaxSize bytes.
type Destination struct {
	Dir, Name string
	PID       int
	MaxSize   uint64
}

type traceFile struct {
	*os.File
	to        Destination
	granted   int64 // the size to which it may grow without another look
	allocated int64
}

func createTraceFile(to Destination) (*traceFile, error) {
	if strings.ContainsRune(to.Name, '/') {
		return nil, fmt.Errorf("the name %q has a slash in it", to.Name)
	}
	if err := os.MkdirAll(to.Dir, 0o777); err != nil {
		return nil, err
	}
	stem := filepath.Join(to.Dir, fmt.Sprintf("%s-%d", to.Name, to.PID))
	folder := stem
	for attempt := 2; ; attempt++ {
		err := os.Mkdir(folder, 0o700)
		if err == nil {
			break
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		folder = fmt.Sprintf("%s-%d", stem, attempt)
	}
	file, err := os.OpenFile(filepath.Join(folder, FileName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		_ = os.Remove(folder)
		return nil, err
	}
	created := &traceFile{File: file, to: to}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		created.discard()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return created, nil
}

func (f *traceFile) discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
	_ = os.Remove(filepath.Dir(f.Name()))
}

// reserve makes sure that the file can grow to size, or returns why it cannot.
func (f *traceFile) reserve(size int64) (obstacle uint64) {
	if size > f.granted {
		room := f.limit() - size
		if room < 0 {
			return perfdata.StoppedAtSizeLimit
		}
		f.granted = size + room/roomShares
	}
	if size > f.allocated {
		// Where this is unsupported, a full disk leaves the file unfinished instead.
		err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, f.allocated, size-f.allocated)
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			return perfdata.StoppedOnFullDisk
		}
		f.allocated = size
	}
	return 0
}

// limit is the most that this file may hold, given the folder's other traces.
func (f *traceFile) limit() int64 {
	limit := int64(min(f.to.MaxSize, 1<<62))
	folders, _ := os.ReadDir(f.to.Dir)
	for _, folder := range folders {
		for _, name := range []string{FileName, "trace"} {
			var other unix.Stat_t
			if path := filepath.Join(f.to.Dir, folder.Name(), name); path != f.Name() && unix.Stat(path, &other) == nil {
				limit -= min(other.Size, other.Blocks*512)
			}
		}
	}
	var allowed unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &allowed) == nil {
		limit = min(limit, int64(min(allowed.Cur, 1<<62)))
	}
	return limit
}
