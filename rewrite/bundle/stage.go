package bundle

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"hardrace/internal/elffile"
	"hardrace/internal/outfile"
	"hardrace/rewrite"
	"hardrace/runtime/audit"
)

// A program's cache entry holds these.
const (
	stagedBin        = "bin"
	stagedLibraries  = "lib"
	stagedRecordName = "program.json"
)

type stagedRecord struct {
	// Copies gives the copy of each library that the program starts with, by
	// the library's stamp: its name, or "" if there is none.
	Copies  map[string]string
	Audited bool
	Notes   []string
}

// Staged is a traced program, ready to be run by this process.
type Staged struct {
	// Path is the file to execute.
	Path string
	// Notes say what a user should know about how it is traced.
	Notes []string

	rewriter *rewriter
	server   *audit.Server
	// copies has a func() string for each library by its stamp. The loader tells
	// libraries apart by inode, so each must always get the same copy.
	copies sync.Map
}

// Stage instruments the program at path unless the cache has it, or it is
// instrumented already. Until Close, it also serves the libraries that the
// program opens later.
func Stage(path string, options Options) (*Staged, error) {
	outline, err := readOutline(path)
	if err != nil {
		return nil, explainUnreadable(path, err)
	}
	if err := checkRunnable(path); err != nil {
		return nil, err
	}
	if outline.instrumented && options.Scheduled {
		return nil, fmt.Errorf("%s: is instrumented already, and not for the scheduler; name the original program", path)
	}
	if outline.instrumented {
		return &Staged{Path: path}, nil
	}
	cache, err := openCache()
	if err != nil {
		if cache, err = temporaryCache(); err != nil {
			return nil, err
		}
	}
	s := &Staged{rewriter: &rewriter{options: options, cache: cache, mustStore: true}}
	if err := s.stage(path, outline); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close lets the cache have the program back.
func (s *Staged) Close() {
	if s.server != nil {
		s.server.Close()
	}
	if s.rewriter != nil {
		s.rewriter.cache.close()
	}
}

// explainUnreadable prefers elffile's words, which name the cause and the way out.
func explainUnreadable(path string, err error) error {
	if _, refusal := elffile.Open(path); refusal != nil {
		return refusal
	}
	return err
}

// checkRunnable keeps a copy from running where the original would not, or with
// other rights than it would have.
func checkRunnable(path string) error {
	if unix.Access(path, unix.X_OK) != nil {
		return fmt.Errorf("%s: no permission to execute it; use chmod +x", path)
	}
	var status unix.Stat_t
	if unix.Stat(path, &status) == nil && os.Geteuid() != 0 &&
		(status.Mode&unix.S_ISUID != 0 && int(status.Uid) != os.Geteuid() || status.Mode&unix.S_ISGID != 0 && int(status.Gid) != os.Getegid()) {
		return fmt.Errorf("%s: is set-user-ID or set-group-ID, which a traced copy cannot be; run hardrace as its owner", path)
	}
	return nil
}

func (s *Staged) stage(path string, outline outline) error {
	resolved, err := resolve(path)
	if err != nil {
		return err
	}
	var listing []loaded
	if outline.canList() {
		if listing, err = askLoader(resolved, os.Getenv("LD_PRELOAD")); err != nil {
			return explainUnreadable(path, err)
		}
	}
	// The kernel names a process after the path that it was started by.
	executable := filepath.Join(stagedBin, filepath.Base(path))
	cache, options := s.rewriter.cache, s.rewriter.options
	key := keyOf(resolved, executable, stamp(resolved), stampAll(listing), fmt.Sprintf("%#v %t", options.Options, options.Scheduled), options.Backend.String(), options.Budget.String(), options.Libraries.String())

	var record stagedRecord
	entry, found := cache.find(programEntries, key)
	if found && (readJSON(filepath.Join(entry, stagedRecordName), &record) != nil || !record.isIntact(entry, executable)) {
		cache.discard(entry)
		found = false
	}
	if !found {
		if record, err = s.add(key, executable, path, resolved, listing); err != nil {
			return err
		}
	}
	s.Path, s.Notes = filepath.Join(entry, executable), record.Notes
	if record.Audited {
		s.serve(record, entry)
	}
	return nil
}

// isIntact guards against programs that clean old files out of caches.
func (r *stagedRecord) isIntact(entry, executable string) bool {
	paths := []string{executable}
	for _, name := range r.Copies {
		if name != "" {
			paths = append(paths, filepath.Join(stagedLibraries, name))
		}
	}
	if r.Audited {
		paths = append(paths, filepath.Join(stagedLibraries, audit.LibraryName))
	}
	for _, path := range paths {
		if unix.Access(filepath.Join(entry, path), unix.R_OK) != nil {
			return false
		}
	}
	return true
}

func resolve(path string) (string, error) {
	absolute, err := outfile.Absolute(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func (s *Staged) add(key, executable, path, resolved string, listing []loaded) (record stagedRecord, err error) {
	file, err := elffile.Open(path)
	if err != nil {
		return record, err
	}
	if !file.IsExecutable() {
		return record, fmt.Errorf("%s: is a shared library; run a program that loads it", path)
	}
	for _, l := range listing {
		if l.Path == "" {
			return record, fmt.Errorf("%s: needs %s, which the loader does not find; install it or set LD_LIBRARY_PATH", path, l.Name)
		}
	}
	p := newPlan(file, resolved, listing, s.rewriter.options)
	p.folder, p.underRun = "../"+stagedLibraries, true
	b, err := p.build(s.rewriter)
	if err != nil {
		return record, err
	}
	record = stagedRecord{Copies: map[string]string{}, Audited: len(b.support) > 0, Notes: p.notes}
	for _, l := range p.libraries {
		record.Copies[stamp(l.Path)] = ""
		if l.copy != nil {
			record.Copies[stamp(l.Path)] = l.copyName
		}
	}
	_, err = s.rewriter.cache.add(programEntries, key, func(folder string) error { return b.link(folder, executable, record) })
	return record, err
}

// link fills a program's entry, which shares the files of its modules' entries.
func (b *built) link(entry, executable string, record stagedRecord) error {
	files := map[string][]byte{}
	var err error
	if files[stagedRecordName], err = json.Marshal(record); err != nil {
		return err
	}
	for name, data := range b.support {
		files[filepath.Join(stagedLibraries, name)] = data
	}
	modules := map[string]*module{executable: b.program}
	for name, m := range b.copies {
		modules[filepath.Join(stagedLibraries, name)] = m
	}
	for name, m := range modules {
		path := filepath.Join(entry, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) == nil && os.Link(m.path, path) == nil {
			continue
		}
		if files[name], err = m.contents(); err != nil {
			return err
		}
	}
	return writeFiles(entry, files)
}

func (s *Staged) serve(record stagedRecord, entry string) {
	for stamp, name := range record.Copies {
		if name != "" {
			name = filepath.Join(entry, stagedLibraries, name)
		}
		s.copies.Store(stamp, func() string { return name })
	}
	// The terminal is the program's from here on.
	s.rewriter.options.Progress = nil
	var err error
	if s.server, err = audit.Serve(s.copyOf); err != nil {
		s.Notes = append(s.Notes, fmt.Sprintf("%v: %v", audit.ErrCannotAttach, err))
	}
}

// copyOf is an audit.Copier.
func (s *Staged) copyOf(library *os.File, name string) string {
	key := stamp(fmt.Sprintf("/proc/self/fd/%d", library.Fd()))
	copy, _ := s.copies.LoadOrStore(key, sync.OnceValue(func() string { return s.rewritePlugin(library, name) }))
	return copy.(func() string)()
}

func (s *Staged) rewritePlugin(library *os.File, name string) string {
	if absolute, err := outfile.Absolute(name); err == nil {
		name = absolute
	}
	info, err := library.Stat()
	if err != nil || info.Size() > elffile.MaxSize || whyLeftAlone(name, s.rewriter.options.Libraries) != "" {
		return ""
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(library, data); err != nil {
		return ""
	}
	file, err := elffile.Parse(name, data)
	if err != nil || file.IsExecutable() {
		return ""
	}
	m, err := s.rewriter.module(file, rewrite.Options{Library: true, Original: name, Origin: filepath.Dir(name)}, "")
	if err != nil {
		return ""
	}
	return m.path
}
