package bundle

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"hardrace/internal/elffile"
	"hardrace/rewrite"
	"hardrace/runtime/audit"
)

// A module's cache entry holds these, and for a library its audit.Original.
const (
	contentsFolder = "contents" // the copy, under the original's name
	recordName     = "module.json"
)

// module is a rewritten file.
type module struct {
	Summary                    ModuleSummary
	OriginalSize, OriginalHash uint64

	data []byte // nil if it came from the cache
	path string // in the cache, if there is one
}

func (m *module) contents() ([]byte, error) {
	if m.data != nil {
		return m.data, nil
	}
	return os.ReadFile(m.path)
}

// rewriter rewrites single modules. It is safe for concurrent use.
type rewriter struct {
	options Options
	cache   *cache // may be nil
	// mustStore says that a module is of no use unless it is in the cache.
	// Otherwise only libraries go there, and only if they can.
	mustStore bool
}

// module rewrites a file or finds it in the cache. The cache goes by contents,
// since strip and patchelf change a file and keep its build id. Context must
// differ whenever the functions in options would answer differently.
func (r *rewriter) module(file *elffile.File, options rewrite.Options, context string) (*module, error) {
	options.Options, options.Backend, options.Budget = r.options.Options, r.options.Backend, r.options.Budget
	options.Scheduled = r.options.Scheduled
	if options.Backend == rewrite.PTWrite && !options.Library {
		options.Collector, _ = os.Executable() // without it, the program says what to set
	}
	if r.cache == nil || !options.Library && !r.mustStore {
		return r.rewrite(file, options)
	}
	settings := options
	settings.Defines = nil
	key := keyOf(fmt.Sprintf("%x %#v", sha256.Sum256(file.Data), settings), context)
	name := filepath.Base(options.Original)
	if entry, ok := r.cache.find(moduleEntries, key); ok {
		if m, err := readModule(entry, name); err == nil {
			return m, nil
		}
		r.cache.discard(entry)
	}
	m, err := r.rewrite(file, options)
	if err != nil {
		return nil, err
	}
	entry, err := r.cache.add(moduleEntries, key, func(folder string) error { return m.store(folder, name, options.Origin) })
	switch {
	case err == nil:
		m.path, m.data = filepath.Join(entry, contentsFolder, name), nil
	case r.mustStore:
		return nil, err
	}
	return m, nil
}

// A module takes about a hundred times its size in memory, and a large one keeps
// every core busy by itself, so those take turns.
const largeModule = 16 << 20

var largeModuleTurn sync.Mutex

func (r *rewriter) rewrite(file *elffile.File, options rewrite.Options) (*module, error) {
	if len(file.Data) > largeModule {
		largeModuleTurn.Lock()
		defer largeModuleTurn.Unlock()
		defer runtime.GC()
	}
	if r.options.Progress != nil {
		var finish func()
		options.Progress, finish = r.options.Progress(filepath.Base(options.Original))
		defer finish()
	}
	result, err := rewrite.Module(file, options)
	if err != nil {
		return nil, err
	}
	m := &module{Summary: summarise(result), OriginalSize: uint64(len(file.Data)), data: result.Data}
	if options.Library {
		m.OriginalHash = audit.Hash(file.Data)
	}
	return m, nil
}

func (m *module) store(entry, name, origin string) error {
	record, err := json.Marshal(m)
	if err != nil {
		return err
	}
	original, description := audit.Original{Size: m.OriginalSize, Hash: m.OriginalHash, Copy: name, Origin: origin}.File(name)
	return writeFiles(entry, map[string][]byte{
		recordName:                              record,
		filepath.Join(contentsFolder, name):     m.data,
		filepath.Join(contentsFolder, original): description,
	})
}

func readModule(entry, name string) (*module, error) {
	m := &module{path: filepath.Join(entry, contentsFolder, name)}
	if _, err := os.Stat(m.path); err != nil {
		return nil, err
	}
	return m, readJSON(filepath.Join(entry, recordName), m)
}

func readJSON[T module | stagedRecord](path string, value *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}
