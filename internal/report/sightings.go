package report

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"hardrace/internal/finding"
)

// Seen says where and when processes ran. Older reports lack it.
type Seen struct {
	Hosts     []string  `json:"hosts"`
	FirstSeen time.Time `json:"first_seen,omitzero"`
	LastSeen  time.Time `json:"last_seen,omitzero"`
}

// sightings is the union of any number of Seen.
type sightings struct {
	hosts       map[string]bool
	first, last time.Time
}

func (s *sightings) add(seen Seen) {
	if s.hosts == nil {
		s.hosts = make(map[string]bool)
	}
	for _, host := range seen.Hosts {
		s.hosts[host] = true
	}
	for _, at := range []time.Time{seen.FirstSeen, seen.LastSeen} {
		if !at.IsZero() && (s.first.IsZero() || at.Before(s.first)) {
			s.first = at.UTC()
		}
		if at.After(s.last) {
			s.last = at.UTC()
		}
	}
}

func (s *sightings) seen() Seen { return Seen{sortedKeys(s.hosts), s.first, s.last} }

func hereAndNow() Seen {
	seen := Seen{LastSeen: time.Now()}
	if host, err := os.Hostname(); err == nil {
		seen.Hosts = []string{host}
	}
	return seen
}

// of puts what a process says of itself in place of s.
func (s Seen) of(process *finding.Process) Seen {
	if process.Host != "" {
		s.Hosts = []string{process.Host}
	}
	last := cmp.Or(process.Last, s.LastSeen)
	return Seen{s.Hosts, cmp.Or(process.First, last).Truncate(time.Second), last.Truncate(time.Second)}
}

// whereAndWhen is empty if nothing is known.
func (s Seen) whereAndWhen() string {
	const maxNamed = 5
	var parts []string
	switch named := strings.Join(s.Hosts[:min(len(s.Hosts), maxNamed)], ", "); {
	case len(s.Hosts) == 1:
		parts = append(parts, "on "+named)
	case len(s.Hosts) > maxNamed:
		parts = append(parts, fmt.Sprintf("on %d hosts (%s and %d more)", len(s.Hosts), named, len(s.Hosts)-maxNamed))
	case len(s.Hosts) > 1:
		parts = append(parts, fmt.Sprintf("on %d hosts (%s)", len(s.Hosts), named))
	}
	if !s.LastSeen.IsZero() {
		parts = append(parts, "first seen "+s.FirstSeen.Format(time.RFC3339), "last seen "+s.LastSeen.Format(time.RFC3339))
	}
	return strings.Join(parts, ", ")
}
