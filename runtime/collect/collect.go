// Package collect records a process's PTWRITE packets, and the kernel's word on
// which thread ran where, as a perf.data file. docs/pt-collection.md describes it.
package collect

import (
	"context"
	"errors"

	"hardrace/internal/perfdata"
)

// A Source fills a ring for each CPU: the kernel does, and so does the emulator.
// Its methods are called from one goroutine.
type Source interface {
	// Describe gives the PT event, then the sideband event. Each has an id for each ring.
	Describe() ([]perfdata.Event, perfdata.PTInfo)
	Rings() []*Ring
	// Wait returns when a ring wants draining or a moment has passed, and
	// reports whether any task is left.
	Wait() bool
	// Enable restarts tracing wherever a full ring stopped it.
	Enable() error
	// Disable stops tracing for good, and publishes all that was traced.
	Disable() error
}

// A Collector moves a source's rings to a file.
type Collector struct {
	source Source
	file   *traceFile
	writer *perfdata.Writer
	info   perfdata.PTInfo
	drains []drain
}

// New creates the file, locked. If it fails, it leaves nothing behind.
func New(source Source, to Destination) (*Collector, error) {
	file, err := createTraceFile(to)
	if err != nil {
		return nil, err
	}
	events, info := source.Describe()
	writer, err := perfdata.NewWriter(file, events, info)
	if err != nil {
		file.discard()
		return nil, err
	}
	c := &Collector{source: source, file: file, writer: writer, info: info}
	for i, ring := range source.Rings() {
		c.drains = append(c.drains, drain{Ring: ring, index: uint32(i), id: events[0].IDs[i]})
	}
	return c, nil
}

// Run collects until the last task has gone or there is no more room, and
// completes the file. After an error, or if ctx ends first, the file is left
// unfinished, which readers take for a loss.
func (c *Collector) Run(ctx context.Context) error {
	err := c.collect(ctx)
	return errors.Join(err, c.source.Disable(), c.file.Close())
}

func (c *Collector) collect(ctx context.Context) error {
	for {
		last := !c.source.Wait()
		if last || ctx.Err() != nil {
			if err := c.source.Disable(); err != nil {
				return err
			}
		}
		obstacle, err := c.round(last)
		switch {
		case err != nil:
			return err
		case obstacle != 0:
			return c.stopEarly(obstacle)
		case last:
			return c.writer.Finish()
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		if err := c.source.Enable(); err != nil {
			return err
		}
	}
}

// round drains every ring once, unless it meets an obstacle: one of perfdata's
// reasons for stopping.
func (c *Collector) round(last bool) (obstacle uint64, err error) {
	before := c.writer.Size()
	for i := range c.drains {
		d := &c.drains[i]
		pending := d.look(last)
		if pending.size() == 0 {
			continue
		}
		if obstacle := c.file.reserve(c.writer.Size() + pending.size() + slack); obstacle != 0 {
			return obstacle, nil
		}
		if err := d.save(pending, c.writer, &c.info); err != nil {
			return 0, err
		}
	}
	if c.writer.Size() == before {
		return 0, nil
	}
	return 0, c.writer.EndRound()
}

// stopEarly dates the loss by the oldest thing that any ring may still hold.
func (c *Collector) stopEarly(obstacle uint64) error {
	if err := c.source.Disable(); err != nil {
		return err
	}
	loss := c.drains[0].lost(obstacle)
	loss.Sample.Time = never
	for i := range c.drains {
		loss.Sample.Time = min(loss.Sample.Time, c.drains[i].unsavedSince())
	}
	if loss.Sample.Time == never {
		loss.Sample.Time = 0
	}
	return errors.Join(c.writer.Records(loss.Append(nil)), c.writer.Finish())
}
