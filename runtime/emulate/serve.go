package emulate

import (
	"errors"
	"io"

	"hardrace/runtime/collect"
)

// Serve is collect.Serve on an emulated machine with a list of faults. Once it
// has answered "ok" it outlives the tasks, even if it stops collecting.
func Serve(list string, to collect.Destination, answer io.WriteCloser) error {
	var machine *Machine
	err := collect.Serve(func() (collect.Source, error) {
		faults, err := ParseFaults(list)
		if err == nil {
			machine, err = Attach(to.PID, faults)
		}
		return machine, err
	}, to, answer)
	if _, refused := errors.AsType[*collect.RefusalError](err); !refused {
		<-machine.done
	}
	return err
}
