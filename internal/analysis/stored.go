package analysis

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hardrace/decoder"
	"hardrace/decoder/std"
	"hardrace/detector"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

// Read analyses a trace folder or file, on all cores. The findings are those of
// reading its files in turn, and in that order.
func (c *Collector) Read(path string) error {
	if std.Is(path) {
		return c.readSTD(path)
	}
	parts, err := decoder.PartsOf(path)
	if err != nil {
		return err
	}
	found, errs := make([][]finding.Process, len(parts)), make([]error, len(parts))
	workers := min(len(parts), runtime.GOMAXPROCS(0))
	var (
		taken   atomic.Int64
		failed  atomic.Bool
		working sync.WaitGroup
	)
	for range workers {
		working.Go(func() {
			for !failed.Load() {
				i := taken.Add(1) - 1
				if i >= int64(len(parts)) {
					return
				}
				if found[i], errs[i] = c.readPart(parts[i], workers); errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	working.Wait()
	written := lastWritten(path)
	for i, part := range parts {
		if errs[i] == nil && workers > 1 && slices.ContainsFunc(found[i], lackedMemory) {
			found[i], errs[i] = c.readPart(part, 1)
		}
		if errs[i] != nil {
			return errs[i]
		}
		for _, process := range found[i] {
			process.Last = cmp.Or(process.Last, written)
			c.Processes = append(c.Processes, process)
		}
	}
	return nil
}

// lastWritten dates the traces that do not date themselves.
func lastWritten(path string) (last time.Time) {
	for _, input := range Inputs(path) {
		if info, err := os.Stat(input); err == nil && !info.IsDir() && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// readPart keeps to its share of memory among so many that are read at once.
func (c *Collector) readPart(part decoder.Part, atOnce int) ([]finding.Process, error) {
	own := Collector{Lockset: c.Lockset}
	err := part(func() decoder.Consumer {
		f := own.newFinder()
		f.ShareMemory(atOnce)
		if runtime.GOMAXPROCS(0) > 1 {
			f = newPipe(f)
		}
		return &process{finder: f, collector: &own}
	})
	return own.Processes, err
}

func lackedMemory(p finding.Process) bool {
	return slices.Contains(p.Losses, trace.Loss{Reason: detector.ReasonNoMemory})
}
