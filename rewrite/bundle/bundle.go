// Package bundle instruments a program together with the libraries that it
// loads: into files to deploy, or into the cache for `hardrace run`.
//
// The executable names each rewritten library by a path, ahead of its own
// DT_NEEDED entries and in the order in which the loader would have found them.
// The old entries then match the copies by their sonames.
package bundle

import (
	"hardrace/rewrite"
	"hardrace/vsa"
)

// Options says what is traced.
type Options struct {
	vsa.Options
	Backend   rewrite.Backend
	Budget    rewrite.Budget
	Scheduled bool
	Libraries Selection

	// Progress, if not nil, hears that work on a module has begun. Update then
	// hears how many of its functions are done. All may be called from several
	// goroutines.
	Progress func(module string) (update func(done, total int), finish func())
}
