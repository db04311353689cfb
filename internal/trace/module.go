package trace

import "slices"

// ModuleID numbers the modules of a process from 1, which is the executable.
type ModuleID uint16

// Module is an executable or shared library as one process loaded it.
type Module struct {
	ID         ModuleID
	Path       string    // the file that was loaded: the rewritten one, if traced
	Base       uint64    // added to link-time addresses
	Start, End uint64    // the run-time addresses that it covers
	Manifest   *Manifest // nil if the module was not traced
}

// ManifestSection is the section of a rewritten file that holds its Manifest
// as JSON. Such a file keeps the original's symbols and debug information, at
// the original's addresses.
const ManifestSection = ".hardrace"

// Manifest is what the rewriter says about a module.
type Manifest struct {
	// Original is the absolute path of the file that was rewritten.
	Original string `json:"original"`
	// BuildID is the original's GNU build id in hex, or else "sha256:" and
	// the hash of its bytes.
	BuildID           string `json:"build_id"`
	Functions         int    `json:"functions"`
	UntracedFunctions int    `json:"untraced_functions"`
	// UntracedAccesses counts instructions of traced functions whose
	// addresses no probe can follow.
	UntracedAccesses int `json:"untraced_accesses"`
	// SiteMap names the contents of SiteMapSection, if the file has one.
	SiteMap string `json:"site_map,omitempty"`
	// OpenMP has the ranges of code that are an OpenMP runtime's.
	OpenMP [][2]uint64 `json:"openmp,omitempty"`
}

// IsOpenMP reports whether a link-time address is in one of those.
func (m *Manifest) IsOpenMP(addr uint64) bool {
	return slices.ContainsFunc(m.OpenMP, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] })
}
