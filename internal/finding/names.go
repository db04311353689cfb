package finding

// Names are those of a trace that has no modules or addresses of its own. A thread's ID
// and a site's Offset are indexes here, and variables and locks have made-up addresses.
type Names struct {
	Threads, Locations, Variables, Locks []string
}

// NamedSize is the size of a named variable or lock.
const NamedSize = 8

const firstVariable, firstLock = 1 << 32, 1 << 40

// VariableAddr makes up the address of Variables[index].
func VariableAddr(index int32) uint64 { return firstVariable + uint64(index)*NamedSize }

// LockAddr makes up the address of Locks[index].
func LockAddr(index int32) uint64 { return firstLock + uint64(index)*NamedSize }

// At names the variable or lock at a made-up address.
func (n *Names) At(addr uint64) string {
	if addr >= firstLock {
		return n.Locks[(addr-firstLock)/NamedSize]
	}
	return n.Variables[(addr-firstVariable)/NamedSize]
}
