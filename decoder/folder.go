package decoder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// TraceNames are those that the file in a process's folder may have, by backend.
var TraceNames = []string{"trace", "perf.data"}

const reasonUnrecorded = "a process could record nothing: its trace folder had reached HARDRACE_MAX_SIZE, or storage failed"

const reasonEvicted = "the traces of older processes were removed to keep the folder within HARDRACE_MAX_SIZE"

// processFolder matches NAME-PID and whatever follows to make it unique.
var processFolder = regexp.MustCompile(`^.*-(\d+)`)

// ReadPath delivers each process under path, in turn, to a Consumer of its
// own. The path is a trace folder, one process's subfolder or a trace file.
func ReadPath(path string, open func() Consumer) error {
	parts, err := PartsOf(path)
	for i := 0; err == nil && i < len(parts); i++ {
		err = parts[i](open)
	}
	return err
}

// Part reads the processes of one file. Parts may be read at the same time.
type Part func(open func() Consumer) error

// PartsOf divides the work of ReadPath.
func PartsOf(path string) ([]Part, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []Part{func(open func() Consumer) error { return ReadFile(path, open) }}, nil
	}
	if holdsTrace(path) {
		return []Part{processFolderPart(path)}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var parts []Part
	for _, entry := range entries {
		folder := filepath.Join(path, entry.Name())
		switch {
		case isHidden(entry):
		case isEvictionMark(entry):
			parts = append(parts, func(open func() Consumer) error {
				finishEmpty(open, 0, reasonEvicted)
				return nil
			})
		case holdsTrace(folder):
			parts = append(parts, processFolderPart(folder))
		case entry.IsDir() && processFolder.MatchString(entry.Name()):
			inside, err := os.ReadDir(folder)
			if err != nil {
				return nil, err
			}
			if len(slices.DeleteFunc(inside, isHidden)) == 0 {
				parts = append(parts, func(open func() Consumer) error {
					finishEmpty(open, folderPID(folder), reasonUnrecorded)
					return nil
				})
			}
		}
	}
	if len(parts) == 0 {
		return nil, fmt.Errorf("%s: %w; run an instrumented program with HARDRACE_DIR set to it", path, ErrNoTraces)
	}
	return parts, nil
}

// processFolderPart does not let one process that died while creating its
// trace spoil the others.
func processFolderPart(folder string) Part {
	return func(open func() Consumer) error {
		err := ReadFile(traceIn(folder), open)
		if errors.Is(err, errBlank) {
			finishEmpty(open, folderPID(folder), reasonUnrecorded)
			return nil
		}
		return err
	}
}

func traceIn(folder string) string {
	for _, name := range TraceNames {
		if info, err := os.Stat(filepath.Join(folder, name)); err == nil && !info.IsDir() {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

func holdsTrace(folder string) bool { return traceIn(folder) != "" }

func isEvictionMark(entry fs.DirEntry) bool {
	return entry.Name() == evictionMark && entry.Type().IsRegular()
}

func isHidden(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), ".") }

func folderPID(folder string) int {
	if match := processFolder.FindStringSubmatch(filepath.Base(folder)); match != nil {
		if pid, err := strconv.Atoi(match[1]); err == nil {
			return pid
		}
	}
	return 0
}
