// Package rewrite carries out a plan: it copies each function with its probes
// inline, and sends the old entries to the copies.
package rewrite

import (
	"hardrace/internal/elffile"
	"hardrace/internal/trace"
	"hardrace/vsa"
)

// Options says how a module is traced, and how it is linked afterwards.
type Options struct {
	vsa.Options
	Backend Backend
	Budget  Budget // only with Soft
	// Scheduled makes a program for runtime/schedule. It goes with neither of those.
	Scheduled bool
	// Collector is the hardrace command, which an executable for PTWrite starts.
	Collector string

	// Library treats the file as a shared library even if it can also be run.
	Library bool
	// Original is the absolute path that the manifest gives for the file.
	Original string
	// Origin, SOName, Needed and Audit are those of elfedit.Edit.
	Origin, SOName, Audit string
	Needed                []string

	// StandsIn makes an executable tell the program that it is Original.
	StandsIn bool
	// Defines reports whether a library that the executable starts with has a
	// symbol. If it is nil, none has.
	Defines func(name string) bool

	// Progress, if not nil, hears how many of the functions are done. It may be
	// called from several goroutines.
	Progress func(done, total int)
}

// Result is a rewritten module.
type Result struct {
	Data     []byte
	Manifest trace.Manifest
	// Accesses counts instructions with an explicit memory operand, and Probes
	// the trace points that were inserted.
	Accesses, Probes int
	Untraced         []Untraced // by address
}

// Untraced is a function that runs unchanged.
type Untraced struct {
	Name   string
	Addr   uint64
	Reason string
}

// Module rewrites a file. An executable also gets the runtime. Equal arguments
// give equal bytes.
func Module(file *elffile.File, options Options) (*Result, error) {
	return rewrite(file, options)
}
