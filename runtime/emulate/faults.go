package emulate

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	defaultSkew  = 50_000
	maxSkew      = 1_000_000
	defaultAfter = 200
)

// Faults are the troubles of real hardware that the emulator adds. The zero
// value adds none.
type Faults struct {
	Migrate  bool   // threads keep moving between CPUs
	Coarse   bool   // no CYC packets, and an MTC packet only every 20 us
	Skew     uint64 // the CPUs' clocks differ by up to this many ns
	Overflow uint64 // the CPU drops packets after every so many writes
	Full     uint64 // a ring fills up after every so many writes
	Seed     uint64
}

// ParseFaults reads a list such as "migrate,skew=500,overflow,seed=7". An
// empty list and "none" both mean no faults.
func ParseFaults(list string) (Faults, error) {
	var faults Faults
	if list == "" || list == "none" {
		return faults, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		var err error
		switch name, _, _ := strings.Cut(item, "="); {
		case item == "migrate":
			faults.Migrate = true
		case item == "coarse":
			faults.Coarse = true
		case name == "skew":
			faults.Skew, err = amount(item, defaultSkew, 1, maxSkew)
		case name == "overflow":
			faults.Overflow, err = amount(item, defaultAfter, 1, 1<<62)
		case name == "full":
			faults.Full, err = amount(item, defaultAfter, 1, 1<<62)
		case name == "seed" && item != name:
			faults.Seed, err = amount(item, 0, 0, 1<<64-1)
		default:
			err = fmt.Errorf("unknown fault %q: choose from migrate, skew[=NS], coarse, overflow[=AFTER], full[=AFTER] and seed=N", item)
		}
		if err != nil {
			return Faults{}, err
		}
	}
	return faults, nil
}

func amount(item string, usual, least, most uint64) (uint64, error) {
	name, digits, given := strings.Cut(item, "=")
	if !given {
		return usual, nil
	}
	value, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || value < least || value > most {
		return 0, fmt.Errorf("%s takes a whole number from %d to %d, not %q", name, least, most, digits)
	}
	return value, nil
}
