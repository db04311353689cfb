package symbols

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"hardrace/internal/trace"
)

var (
	// ErrOtherBuild says that a file is not the one that the trace came from.
	ErrOtherBuild = errors.New("not the build that was traced")
	// ErrNoBuildID says that a trace gives no way to tell whether a file is
	// still the one that was loaded, as for every module that was not traced.
	ErrNoBuildID = errors.New("the trace has no build id to check the file against")
)

// Catalog finds the files of modules, and reads each build at most once however
// many processes loaded it. The zero Catalog is ready to use.
type Catalog struct {
	// DebugDirs are searched for separate debug files, before the system's folder.
	DebugDirs []string
	builds    map[string]*build
	loose     map[string][]string // see looseFiles
}

type build struct {
	paths []string // where copies may be
	table *Table   // nil until the paths have been tried
	err   error
}

// Add notes where a module's files may be, and opens nothing. Adding every
// module before the first Table lets one process's copy stand in for another's.
func (c *Catalog) Add(module trace.Module) {
	if module.Manifest == nil || module.Manifest.BuildID == "" {
		return
	}
	if c.builds == nil {
		c.builds = make(map[string]*build)
	}
	known := c.builds[module.Manifest.BuildID]
	if known == nil {
		known = new(build)
		c.builds[module.Manifest.BuildID] = known
	}
	for _, path := range []string{module.Path, module.Manifest.Original} {
		if path == "" || slices.Contains(known.paths, path) {
			continue
		}
		known.paths = append(known.paths, path)
		if known.err != nil {
			known.table = nil
		}
	}
}

// Table returns the names of a module. If no file can be shown to be the right
// build, the table is empty, not nil, and the error says what each file lacked.
func (c *Catalog) Table(module trace.Module) (*Table, error) {
	if module.Manifest == nil || module.Manifest.BuildID == "" {
		return new(Table), ErrNoBuildID
	}
	id := module.Manifest.BuildID
	if known := c.builds[id]; known == nil || known.err != nil {
		c.Add(module)
	}
	known := c.builds[id]
	if known.table == nil {
		known.table, known.err = c.bestTable(known.paths, id)
	}
	return known.table, known.err
}

func (c *Catalog) debugDirs() []string { return append(slices.Clone(c.DebugDirs), systemDebugDir) }

// bestTable prefers the build's own files to a separate debug file.
func (c *Catalog) bestTable(paths []string, id string) (*Table, error) {
	best, err := c.bestCopy(paths, id)
	if best.detail() == sourceLines {
		return best, nil
	}
	link, tried := best.link, slices.Clone(paths)
	var rejected error
	for _, path := range append(debugFiles(c.debugDirs(), id, link, paths), c.looseFiles(id)...) {
		if slices.Contains(tried, path) {
			continue
		}
		tried = append(tried, path)
		table, failure := c.openTable(path, func(sections sectionReader, contents io.Reader) error {
			return checkDebugFile(sections, contents, id, link)
		})
		switch {
		case failure != nil:
			// A file that only shares the module's name makes no claim to be its debug file.
			claims := filepath.Base(path) == link.name || filepath.Ext(path) == ".debug"
			if claims && !errors.Is(failure, fs.ErrNotExist) && !errors.Is(failure, syscall.ENOTDIR) {
				rejected = cmp.Or(rejected, failure)
			}
		case table.detail() == sourceLines:
			if !table.symbols.full {
				table.symbols = best.symbols
			}
			table.separate = true
			return table, nil
		case table.detail() > best.detail():
			best, err = table, nil
		default:
			rejected = cmp.Or(rejected, table.damage)
		}
	}
	best.damage = cmp.Or(best.damage, rejected)
	return best, err
}

// bestCopy looks past a valid file that was stripped after it was rewritten.
func (c *Catalog) bestCopy(paths []string, id string) (*Table, error) {
	var best *Table
	var failures []error
	for _, path := range paths {
		table, err := c.openTable(path, func(sections sectionReader, contents io.Reader) error {
			return checkBuild(sections, contents, id)
		})
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if best == nil || table.detail() > best.detail() {
			best = table
		}
		if best.detail() == sourceLines {
			break
		}
	}
	switch {
	case best != nil:
		return best, nil
	case len(failures) == 0:
		return new(Table), errors.New("the trace names no file")
	case len(failures) == 1:
		return new(Table), failures[0]
	}
	// Further copies would only repeat what the first two say.
	return new(Table), fmt.Errorf("%w; %w", failures[0], failures[1])
}

// BuiltBy returns a time at which a module's build already existed: that of the
// original file while it is still that build, or else of the file that gave table.
func BuiltBy(module trace.Module, table *Table) time.Time {
	built := table.modified
	if manifest := module.Manifest; manifest != nil {
		_ = withELF(manifest.Original, func(sections sectionReader, file *os.File) error {
			err := checkBuild(sections, file, manifest.BuildID)
			if err == nil {
				built = sections.modified
			}
			return err
		})
	}
	return built
}

func (c *Catalog) openTable(path string, check func(sectionReader, io.Reader) error) (table *Table, err error) {
	err = withELF(path, func(sections sectionReader, file *os.File) error {
		if err := check(sections, file); err != nil {
			return err
		}
		table = readTable(sections, func() (*debugInfo, error) { return readShared(sections, path, c.debugDirs()) })
		return nil
	})
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return table, nil
}

func withELF(path string, use func(sectionReader, *os.File) error) error {
	// The path comes from a trace, and opening a pipe or a device can block.
	if info, err := os.Stat(path); err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return guard(func() error {
		parsed, err := elf.NewFile(file)
		if err != nil {
			return fmt.Errorf("not a readable ELF file: %w", err)
		}
		return use(sectionReader{parsed, info.Size(), info.ModTime()}, file)
	})
}

// checkBuild accepts the original with that build id, and any rewrite of it.
func checkBuild(sections sectionReader, contents io.Reader, want string) error {
	var got string
	switch section := sections.file.Section(trace.ManifestSection); {
	case section != nil:
		data, err := sections.read(section)
		if err != nil {
			return err
		}
		var manifest trace.Manifest
		// A decoder stops at the end of the object, before any padding.
		if err := json.NewDecoder(bytes.NewReader(data)).Decode(&manifest); err != nil {
			return fmt.Errorf("section %s: %w", section.Name, err)
		}
		got = manifest.BuildID
	case strings.HasPrefix(want, hashPrefix):
		data, err := io.ReadAll(contents)
		if err != nil {
			return err
		}
		got = BuildID(sections.file, data)
	default:
		got = gnuBuildID(sections.file)
	}
	if got != want {
		return ErrOtherBuild
	}
	return nil
}
