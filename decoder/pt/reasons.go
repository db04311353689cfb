package pt

import (
	"errors"
	"fmt"
)

// Why writes may be missing, in the words that a Sink is given.
const (
	reasonOverflow      = "the processor made trace data faster than it could store it"
	reasonRingFull      = "a CPU's trace buffer filled up before it was emptied"
	reasonPartial       = "the kernel could record only part of a CPU's trace"
	reasonMissingBytes  = "part of a CPU's trace is missing from the file"
	reasonUndecodable   = "part of a CPU's trace is damaged"
	reasonNoStart       = "the start of a CPU's trace is missing"
	reasonSampled       = "the recording holds only samples or snapshots of the trace"
	reasonLostSideband  = "the kernel lost records of which thread ran when"
	reasonUnknownThread = "the recording does not say which thread ran at some time"
	reasonAmbiguous     = "the trace's clock is too coarse to tell which of two threads ran"
	reasonClockWentBack = "the trace's clock went backwards"
	reasonSkew          = "the CPUs' clocks differ too much to put a thread's steps in order"
	reasonCutShort      = "the recording was cut short"
	reasonDamagedFile   = "the rest of the recording is damaged"
	reasonSizeLimit     = "the recording reached its size limit"
	reasonFullDisk      = "the disk was full"
)

// RecordCommand makes a recording that Read accepts.
const RecordCommand = "perf record -e intel_pt/ptw,fup_on_ptw,branch=0/u --switch-events -o perf.data -- PROGRAM"

// ErrUnsuitable marks a sound perf.data that was not recorded in a way that Read can use.
var ErrUnsuitable = errors.New("record it with: " + RecordCommand)

func unsuitable(why string) error { return fmt.Errorf("%s; %w", why, ErrUnsuitable) }
