package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxReportBytes = 256 << 20

// ReadFile returns a report that was written as JSON, by any release.
func ReadFile(path string) (*Report, error) {
	text, err := readText(path, maxReportBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; write one with --format json -o FILE", path, err)
	}
	return r, nil
}

func parse(text []byte) (*Report, error) {
	r := new(Report)
	err := json.Unmarshal(text, r)
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: not JSON: %w", lineAt(syntax.Offset), err)
	}
	if r.Version != 0 && r.Version != Version {
		return nil, fmt.Errorf("its version is %d, not %d", r.Version, Version)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("line %d: not a hardrace report: unexpected %s", lineAt(wrong.Offset), wrong.Value)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a hardrace report: %.200s", err.Error())
	case r.Version == 0 || r.Races == nil:
		return nil, errors.New(`not a hardrace report: it needs "version" and "races"`)
	case r.Processes < 0:
		return nil, errors.New("not a hardrace report: its count of processes is negative")
	}
	number := 0
	for race := range r.allRaces {
		number++
		ids := race.ids()
		if i := slices.IndexFunc(ids, func(id string) bool { return !raceID.MatchString(id) }); i >= 0 {
			return nil, fmt.Errorf("race %d has the id %.40q, which is not 16 hexadecimal digits", number, ids[i])
		}
		race.ID = strings.ToLower(race.ID)
		for i, alias := range race.Aliases {
			race.Aliases[i] = strings.ToLower(alias)
		}
	}
	deadlocks := slices.Clone(r.Deadlocks)
	for _, pruned := range r.PrunedDeadlocks {
		deadlocks = append(deadlocks, pruned.Deadlock)
	}
	for i, deadlock := range deadlocks {
		if !raceID.MatchString(deadlock.ID) || len(deadlock.Cycle) > len(deadlock.Threads) {
			return nil, fmt.Errorf("deadlock %d needs an id of 16 hexadecimal digits, and the threads of its cycle", i+1)
		}
	}
	return r, nil
}

// allRaces yields the entries of every list, to be changed in place.
func (r *Report) allRaces(yield func(*Race) bool) {
	for _, list := range [][]Race{r.Races, r.Potential} {
		for i := range list {
			if !yield(&list[i]) {
				return
			}
		}
	}
	for i := range r.Pruned {
		if !yield(&r.Pruned[i].Race) {
			return
		}
	}
}
