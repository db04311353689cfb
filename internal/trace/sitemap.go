package trace

import (
	"crypto/sha256"
	"encoding/hex"
)

// SiteMapSection is the section of a file rewritten for PTWRITE that holds its
// WriteSites, ascending by IP, little-endian and without padding.
const SiteMapSection = ".hardrace.sites"

// SiteMapFolder is where a program leaves a copy of each site map, in its trace folder.
const SiteMapFolder = ".sites"

// SiteMapName is the name by which a Manifest knows a site map.
func SiteMapName(contents []byte) string {
	sum := sha256.Sum256(contents)
	return hex.EncodeToString(sum[:16])
}

// WriteSite says what the payload of one ptwrite instruction means. Accesses that
// are derived from one payload have an entry each, in program order.
type WriteSite struct {
	IP     uint64 // link-time address of the ptwrite
	Place  uint64 // that of the original access or call
	Offset int64  // added to the payload to give an address
	Stride int32  // of a Range
	Size   uint16
	Kind   Kind
	Role   Role
}

// Role says what kind of payload a WriteSite has.
type Role uint8

// A loop's accesses take several payloads, all but the last of them an Operand.
const (
	AtPayload Role = iota // an access at the payload plus Offset
	AtFixed               // an access at the link-time address Offset
	Calling               // the stack pointer before a call
	Returned              // the same when control has come back, by whatever way
	Operand
	Range // the end of a run of accesses, after its first address
	Walk  // the last address of one, after the stride and the first address
	LoopEntered
	LoopLeft
)
