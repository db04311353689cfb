package launch

import (
	"errors"
	"fmt"
	"os"

	"hardrace/decoder"
)

// maxPackets bounds the bytes that the collectors of one run keep until it ends.
const maxPackets = 16 << 30

// RunWithPackets is Run for a program that was rewritten for PTWRITE. Emulation is
// empty or a list of faults. A process that cannot use PTWRITE is read as by Run.
func RunWithPackets(path string, args []string, emulation string, open func() decoder.Consumer) (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	folder, err := os.MkdirTemp("", "hardrace-")
	if err != nil {
		return 0, fmt.Errorf("%w; TMPDIR names another folder", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	collector := []string{self, "collect", "--dir=" + folder, fmt.Sprint("--max-size=", maxPackets)}
	if emulation != "" {
		collector = append(collector, "--emulate="+emulation)
	}
	if status, err = Run(path, args, collector, open); err != nil {
		return 0, err
	}
	if err := decoder.ReadPath(folder, open); !errors.Is(err, decoder.ErrNoTraces) {
		return status, err
	}
	return status, nil
}
