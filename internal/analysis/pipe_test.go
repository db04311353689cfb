package analysis

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"hardrace/detector"
	"hardrace/internal/finding"
	"hardrace/internal/trace"
)

func TestPipeChangesNoFinding(t *testing.T) {
	var sites []*trace.Site
	for i, kind := range []trace.Kind{trace.Read, trace.Write, trace.Read, trace.Write, trace.Release, trace.Acquire} {
		sites = append(sites, &trace.Site{Kind: kind, Size: 4, Serial: uint32(i), Location: trace.Location{Offset: uint64(i)}})
	}
	analyse := func(f finder) finding.Process {
		defer f.Close()
		random, tape := rand.New(rand.NewPCG(1, 2)), trace.NewTape(16)
		for range 100_000 {
			thread, site := trace.ThreadID(random.IntN(3)), sites[random.IntN(len(sites))]
			if site.Kind.IsAccess() {
				tape.Accesses = append(tape.Accesses, trace.Access{Addr: 4 * random.Uint64N(20_000), Size: 4, Site: site})
				tape.Add(thread, nil, 0, 1)
			} else {
				tape.Add(thread, site, random.Uint64N(50), 0)
			}
			if len(tape.Steps) == cap(tape.Steps) {
				tape.Flush(f)
			}
		}
		tape.Flush(f)
		return f.Findings()
	}
	want, got := analyse(detector.New()), analyse(newPipe(detector.New()))
	if len(want.Races) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("found %+v through a pipe, and %+v without", got.Races, want.Races)
	}
}
