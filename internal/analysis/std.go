package analysis

import (
	"hardrace/decoder"
	"hardrace/decoder/std"
	"hardrace/detector/predict/stdpredict"
)

// readSTD adds to the detector's races those of the racy events that it passes over.
func (c *Collector) readSTD(path string) error {
	t, err := std.ReadFile(path)
	if err != nil {
		return err
	}
	consumer := c.Open()
	t.Deliver(consumer)
	consumer.Finish(decoder.Outcome{Origin: decoder.Origin{Last: lastWritten(path)}})
	found := &c.Processes[len(c.Processes)-1]
	count, races := stdpredict.RacyEvents(t)
	found.Names, found.RacyEvents, found.Races = &t.Names, &count, append(found.Races, races...)
	return nil
}
