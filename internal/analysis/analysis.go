// Package analysis joins the decoder to the detector: each process of a trace
// gets a detector of its own.
package analysis

import (
	"os"
	"path/filepath"

	"hardrace/decoder"
	"hardrace/detector"
	"hardrace/internal/finding"
	"hardrace/internal/stuck"
	"hardrace/internal/trace"
)

// Collector gathers the findings of processes as their traces end.
type Collector struct {
	// Lockset also looks for potential races.
	Lockset bool
	// EndsDeadlocks kills a running process that has deadlocked.
	EndsDeadlocks bool
	Processes     []finding.Process
}

// Open returns the consumer for one more process.
func (c *Collector) Open() decoder.Consumer { return &process{finder: c.newFinder(), collector: c} }

func (c *Collector) newFinder() finder {
	if c.Lockset {
		return detector.NewHybrid()
	}
	return detector.New()
}

// OfRun returns the findings of a program that is known to have run, so that
// having none is a loss.
func (c *Collector) OfRun() []finding.Process {
	if len(c.Processes) > 0 {
		return c.Processes
	}
	reason := "the program recorded nothing"
	if os.Getenv("HARDRACE") == "off" {
		reason += ", since HARDRACE=off is set"
	}
	return []finding.Process{{Losses: []trace.Loss{{Reason: reason}}}}
}

type finder interface {
	trace.Sink
	trace.Player
	Findings() finding.Process
	ShareMemory(ways int)
	Close()
}

type process struct {
	finder
	collector *Collector
	watch     stuck.Watch
}

func (p *process) Watch(pid int) {
	if seen, ok := p.finder.(stuck.Trace); ok && p.collector.EndsDeadlocks {
		p.watch.Look(pid, seen)
	}
}

func (p *process) Finish(outcome decoder.Outcome) {
	found := p.Findings()
	p.Close()
	p.watch.Conclude(&found)
	found.PID, found.Losses = outcome.PID, append(found.Losses, outcome.Losses...)
	found.Host, found.First, found.Last = outcome.Host, outcome.First, outcome.Last
	p.collector.Processes = append(p.collector.Processes, found)
}

// Inputs returns the files that Read may read.
func Inputs(path string) []string {
	inputs := []string{path}
	subfolders, _ := os.ReadDir(path)
	for _, name := range decoder.TraceNames {
		inputs = append(inputs, filepath.Join(path, name))
		for _, subfolder := range subfolders {
			inputs = append(inputs, filepath.Join(path, subfolder.Name(), name))
		}
	}
	return inputs
}
