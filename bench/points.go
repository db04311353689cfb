package bench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// instruction is a link-time address in a file, whose path has no links.
type instruction struct {
	module  string
	address uint64
}

// countPoints joins the rule of each access with Callgrind's count of how often the
// original program executed it. So the counts are exact, and cost the probes nothing.
func (s *subject) countPoints(ctx context.Context) Points {
	points := Points{Rules: []RuleCount{}, Size: s.fit(s.smallSize())}
	summary, _, err := s.instrument(ctx, s.file("explained.traced"), "--explain")
	var executions map[instruction]uint64
	if err == nil {
		executions, err = s.countExecutions(ctx)
	}
	if err != nil {
		points.Missing = err.Error()
	}
	for _, module := range summary.Modules {
		path, _ := filepath.EvalSymlinks(module.Path)
		for _, access := range module.Explanation {
			i := slices.IndexFunc(points.Rules, func(r RuleCount) bool { return r.Rule == access.Rule })
			if i < 0 {
				i, points.Rules = len(points.Rules), append(points.Rules, RuleCount{Rule: access.Rule})
			}
			points.Rules[i].Static++
			points.Rules[i].Executed += executions[instruction{path, access.Address}]
		}
	}
	slices.SortFunc(points.Rules, func(a, b RuleCount) int { return cmp.Compare(a.Rule, b.Rule) })
	return points
}

func (s *subject) countExecutions(ctx context.Context) (map[instruction]uint64, error) {
	if !s.config.Count {
		return nil, errors.New("--no-count was given")
	}
	form, err := s.underValgrind("--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--skip-plt=no", "--compress-pos=no",
		"--compress-strings=no", "--callgrind-out-file="+strings.ReplaceAll(s.file("counts"), "%", "%%"))
	if err != nil {
		return nil, err
	}
	end, err := s.start(ctx, &form, s.smallSize())
	if err != nil {
		return nil, fmt.Errorf("under Callgrind: %w", err)
	}
	profile, err := os.Open(s.file("counts"))
	if err != nil || end.status > signalledStatus {
		return nil, fmt.Errorf("under Callgrind: %w", end.failure())
	}
	defer func() { _ = profile.Close() }()
	return readCallgrind(profile)
}

// readCallgrind reads a profile by instruction that has no compression and no line numbers.
func readCallgrind(profile io.Reader) (map[instruction]uint64, error) {
	counts := map[instruction]uint64{}
	lines := bufio.NewScanner(profile)
	lines.Buffer(nil, 1<<24)
	var module string
	for lines.Scan() {
		switch line := lines.Text(); {
		case strings.HasPrefix(line, "ob="):
			module = line[len("ob="):]
		case strings.HasPrefix(line, "calls="):
			lines.Scan() // the cost of the whole callee
		case strings.HasPrefix(line, "0x"):
			position, cost, _ := strings.Cut(line, " ")
			address, badAddress := strconv.ParseUint(position, 0, 64)
			count, badCount := strconv.ParseUint(cmp.Or(strings.TrimSpace(cost), "0"), 10, 64)
			if badAddress != nil || badCount != nil {
				return nil, fmt.Errorf("cannot read Callgrind's line %.60q", line)
			}
			counts[instruction{module, address}] += count
		}
	}
	return counts, lines.Err()
}
