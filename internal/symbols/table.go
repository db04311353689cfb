// Package symbols names the link-time addresses of a module: functions, source
// lines and inlined calls from DWARF, and functions and variables from the ELF
// symbol table. Where it cannot be sure of a name it gives none.
//
// Nothing here is safe for concurrent use, since lookups parse on demand.
package symbols

import (
	"cmp"
	"fmt"
	"time"
)

// Frame is one source-level function that an instruction belongs to. Whatever
// is unknown is zero.
type Frame struct {
	Function string // qualified, without parameters or template arguments
	File     string // absolute, unless the compiler was told to hide its directory
	Line     int
	// Signature is a C++ or Rust function's whole name, if a mangled name gives it.
	Signature string
}

// Variable is the global that holds an address.
type Variable struct {
	Name   string
	Offset uint64 // of the address within the variable
	Size   uint64
}

// Table names the addresses of one build. The zero Table knows no names.
type Table struct {
	symbols  symbolTable
	debug    *debugInfo // nil without usable DWARF
	link     debugLink
	modified time.Time // of the file
	damage   error
	separate bool
}

// IsSeparate reports whether the source lines are not from the module's own file.
func (t *Table) IsSeparate() bool { return t.separate }

// readTable keeps no reference to the file.
func readTable(sections sectionReader, findShared func() (*debugInfo, error)) *Table {
	table := &Table{modified: sections.modified}
	table.attempt("debug link", func() (err error) {
		table.link, err = readDebugLink(sections)
		return err
	})
	table.attempt("symbol table", func() (err error) {
		table.symbols, err = readSymbolTable(sections)
		return err
	})
	shared, err := findShared()
	table.damage = cmp.Or(table.damage, err)
	table.attempt("debug information", func() (err error) {
		table.debug, err = readDebugInfo(sections, shared)
		return err
	})
	return table
}

// Frames returns the function that holds the instruction at addr, then each
// function that it was inlined into, with the line of that call. It returns
// nothing if the address has neither a function nor a line.
func (t *Table) Frames(addr uint64) []Frame {
	var frames []Frame
	if t.debug != nil {
		t.attempt("debug information", func() (err error) {
			frames, err = t.debug.frames(addr)
			return err
		})
	}
	symbol, _, found := t.symbols.find(t.symbols.functions, addr)
	if !found {
		return frames
	}
	if len(frames) == 0 {
		frames = []Frame{{}}
	}
	// Terse DWARF has bare names where the symbol has a qualified one.
	if outer := &frames[len(frames)-1]; outer.Function == "" || outer.Signature == "" && isMangled(symbol) {
		outer.Function, outer.Signature = functionName(symbol), signature(symbol)
	}
	return frames
}

// Variable returns the global that holds addr.
func (t *Table) Variable(addr uint64) (Variable, bool) {
	symbol, extent, found := t.symbols.find(t.symbols.variables, addr)
	if !found {
		return Variable{}, false
	}
	return Variable{Name: variableName(symbol), Offset: addr - extent.start, Size: extent.size()}, true
}

// Field returns the path from the global that holds addr to the member or
// element there, such as ".slot[2].hits". It is empty if there is none or no DWARF.
func (t *Table) Field(addr uint64) (path string) {
	if variable, found := t.Variable(addr); found && t.debug != nil {
		t.attempt("debug information", func() (err error) {
			path, err = t.debug.fieldAt(addr-variable.Offset, variable.Offset)
			return err
		})
	}
	return path
}

// Damage returns the first fault met so far in the file's symbols or debug
// information. Names from the sound parts are still given.
func (t *Table) Damage() error { return t.damage }

func (t *Table) attempt(part string, read func() error) {
	if err := guard(read); err != nil && t.damage == nil {
		t.damage = fmt.Errorf("damaged %s: %w", part, err)
	}
}

// guard is the boundary around debug/elf and debug/dwarf, which may panic on
// malformed input.
func guard(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed data: %v", cause)
		}
	}()
	return read()
}

// detail ranks the tables that different files give for one build.
type detail int

const (
	exportsOnly detail = iota
	allSymbols
	sourceLines
)

func (t *Table) detail() detail {
	switch {
	case t.debug != nil:
		return sourceLines
	case t.symbols.full:
		return allSymbols
	}
	return exportsOnly
}
