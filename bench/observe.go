package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hardrace/internal/report"
	"hardrace/rewrite/bundle"
)

const (
	traceFolder = "traces"
	reportFile  = "report.json"
	blockSize   = 512 // in which stat counts
)

var (
	peerWarnings = regexp.MustCompile(`(?:ThreadSanitizer: reported|ERROR SUMMARY: \d+ errors from) (\d+)`)
	// ThreadSanitizer gives up with the status that it has been told to use for races.
	sanitizerDeath = regexp.MustCompile(`(?:FATAL|ERROR): ThreadSanitizer.*|ThreadSanitizer: CHECK failed.*`)
)

// runOnce times one run of a variant, and notes in its cell what the tool found.
func (s *subject) runOnce(ctx context.Context, cell *Cell, size Size) (Sample, behaviour, error) {
	defer func() { _ = os.RemoveAll(s.file(traceFolder)) }()
	end, err := s.start(ctx, s.prepared[cell.Variant], size)
	if err != nil {
		return Sample{}, behaviour{}, err
	}
	output, err := os.Open(stdoutIn(s.scratch))
	if err != nil {
		return Sample{}, behaviour{}, err
	}
	seen := behaviour{status: end.status}
	seen.lines, err = hashLines(output, s.Ignore)
	if err := errors.Join(err, output.Close()); err != nil {
		return Sample{}, behaviour{}, err
	}
	switch {
	case cell.Variant == Native:
		if (s.Group == builtInGroup || s.isBug()) && end.status != 0 {
			err = end.failure()
		}
	case cell.Variant == Run:
		seen.status, err = s.takeReport(cell, end)
	case cell.Variant.IsPeer():
		if found := peerWarnings.FindStringSubmatch(end.stderr); found != nil {
			warnings, _ := strconv.Atoi(found[1])
			cell.Races = max(cell.Races, warnings)
		}
		if death := sanitizerDeath.FindString(end.stderr); death != "" {
			err = errors.New(death)
		}
	case strings.Contains(end.stderr, "hardrace: "):
		// A deployed binary speaks only if it cannot record as it was asked to.
		message, _, _ := strings.Cut(end.stderr[strings.Index(end.stderr, "hardrace: "):], "\n")
		cell.Losses, err = append(cell.Losses, message), errors.New(message)
	case len(cell.Samples) == 0:
		err = s.examineTrace(ctx, cell)
	}
	return end.Sample, seen, err
}

func (s *subject) examineTrace(ctx context.Context, cell *Cell) error {
	err := filepath.WalkDir(s.file(traceFolder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		// A program that gives up its rights makes its file long beforehand, but sparse.
		var info unix.Stat_t
		err = unix.Lstat(path, &info)
		cell.TraceBytes += uint64(min(info.Size, info.Blocks*blockSize))
		return err
	})
	if err != nil {
		return fmt.Errorf("it left no trace: %w", err)
	}
	end, err := s.hardrace("detect", "--format", "json", "--output", s.file(reportFile), s.file(traceFolder)).run(ctx)
	if err != nil {
		return fmt.Errorf("detect: %w", err)
	}
	cell.DetectSeconds = end.Seconds
	_, err = s.takeReport(cell, end)
	return err
}

// takeReport consumes the report of a command that has ended, and returns the
// program's own status. Races are no failure, unless there can be none.
func (s *subject) takeReport(cell *Cell, end ending) (status int, err error) {
	var found report.Report
	if readJSON(s.file(reportFile), &found) != nil {
		return 0, end.failure()
	}
	s.lastReport, cell.Races = found, max(cell.Races, len(found.Races))
	for _, loss := range found.Losses {
		cell.Losses = append(cell.Losses, loss.Reason)
	}
	switch {
	case len(cell.Losses) > 0:
		return 0, errors.New("part of the trace was lost: " + strings.Join(cell.Losses, "; "))
	case cell.Races > 0 && s.source != "" && !s.isBug():
		return 0, errors.New("it reported a race in a workload that has none")
	case found.ExitStatus != nil:
		status = *found.ExitStatus
	}
	return status, os.Remove(s.file(reportFile))
}

func readJSON[T report.Report | bundle.Summary](path string, value *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
