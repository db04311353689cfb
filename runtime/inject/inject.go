// Package inject holds the runtime that is copied into traced executables,
// built from the C and assembly in src, and says how probes reach it.
package inject

//go:generate ./build.sh .

import (
	"bytes"
	"debug/elf"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"hardrace/internal/unwind"
)

//go:embed runtime.elf
var built []byte

// Names by which the runtime and rewritten libraries find one another.
const (
	ModuleSymbol = "__hardrace_module"
	AttachSymbol = "__hardrace_attach"
)

// Runtime is position-independent. Its addresses count from the start of Data,
// and Text must stay at its distance from there.
type Runtime struct {
	Data, Text []byte
	TextAddr   uint64 // a multiple of the page size
	FDEs       []*unwind.FDE
	Functions  []elf.Symbol
	Layout     Layout

	// Start runs before the executable's initialisers. Attach gives the calling
	// thread a context and preserves everything. Config is struct hr_config.
	Start, Attach, Config uint64
	// Wrappers and Reals are by the name of a library function: what stands
	// before it, and the struct hr_real through which the runtime calls it.
	Wrappers, Reals map[string]uint64

	symbols map[string]uint64
}

// Load returns the runtime. It is shared, and must not be changed.
var Load = sync.OnceValue(func() *Runtime {
	runtime, err := parse(built)
	if err != nil {
		panic(fmt.Sprintf("the embedded runtime is damaged: %v", err))
	}
	return runtime
})

// LoadScheduled is Load with the wrappers of a program that runs under the scheduler.
var LoadScheduled = sync.OnceValue(func() *Runtime {
	runtime := *Load()
	runtime.Wrappers = maps.Clone(runtime.Wrappers)
	for symbol, addr := range runtime.symbols {
		if name, ok := strings.CutPrefix(symbol, "hr_scheduled_"); ok {
			runtime.Wrappers[name] = addr
		}
	}
	return &runtime
})

// Image returns the runtime as it was built, which identifies it.
func Image() []byte { return built }

func parse(image []byte) (*Runtime, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, err
	}
	contents := func(name string) ([]byte, uint64) {
		section := file.Section(name)
		return image[section.Offset:][:section.Size], section.Addr
	}
	r := &Runtime{Wrappers: map[string]uint64{}, Reals: map[string]uint64{}, symbols: map[string]uint64{}}
	r.Data, _ = contents(".data")
	r.Text, r.TextAddr = contents(".text")
	if r.FDEs, err = unwind.Parse(contents(".eh_frame")); err != nil {
		return nil, err
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, err
	}
	for _, symbol := range symbols {
		r.symbols[symbol.Name] = symbol.Value
		if name, ok := strings.CutPrefix(symbol.Name, "hr_wrap_"); ok {
			r.Wrappers[name] = symbol.Value
		} else if name, ok := strings.CutPrefix(symbol.Name, "hr_real_"); ok {
			r.Reals[name] = symbol.Value
		}
	}
	r.Functions = slices.DeleteFunc(symbols, func(symbol elf.Symbol) bool { return elf.ST_TYPE(symbol.Info) != elf.STT_FUNC })
	r.Start, r.Attach, r.Config = r.address("hr_start"), r.address("hr_attach"), r.address("hr_config")
	r.readLayout()
	return r, nil
}

func (r *Runtime) address(name string) uint64 {
	addr, ok := r.symbols[name]
	if !ok {
		panic("the embedded runtime lacks " + name)
	}
	return addr
}
