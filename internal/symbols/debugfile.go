package symbols

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// systemDebugDir is where distributions install separate debug files.
const systemDebugDir = "/usr/lib/debug"

// debugLink is a .gnu_debuglink section: a debug file's name and its CRC.
type debugLink struct {
	name string
	crc  uint32
}

func readDebugLink(sections sectionReader) (debugLink, error) {
	data, err := sections.read(sections.file.Section(".gnu_debuglink"))
	name := stringAt(data, 0)
	crcAt := (len(name) + 4) &^ 3
	if name == "" || len(data) < crcAt+4 {
		return debugLink{}, err
	}
	return debugLink{filepath.Base(name), sections.file.ByteOrder.Uint32(data[crcAt:])}, nil
}

// debugFiles lists where the debug file of a build may be: the places in GDB's
// manual, under "Separate Debug Files", and directly in each of dirs.
func debugFiles(dirs []string, id string, link debugLink, copies []string) []string {
	var paths []string
	for _, dir := range dirs {
		paths = append(paths, byBuildID(dir, id)...)
	}
	for _, path := range copies {
		homes := []string{filepath.Dir(path)}
		if real, err := filepath.EvalSymlinks(path); err == nil {
			homes = append(homes, filepath.Dir(real))
		}
		names := []string{filepath.Base(path) + ".debug", filepath.Base(path)}
		if link.name != "" {
			names = append([]string{link.name}, names...)
		}
		for _, name := range names {
			for _, home := range homes {
				paths = append(paths, filepath.Join(home, name), filepath.Join(home, ".debug", name))
				for _, dir := range dirs {
					paths = append(paths, filepath.Join(dir, home, name), filepath.Join(dir, name))
				}
			}
		}
	}
	return paths
}

// looseFiles returns those directly in DebugDirs that have a GNU build id, whatever
// their names: a host without the module does not know its debug link.
func (c *Catalog) looseFiles(id string) []string {
	if c.loose == nil {
		c.loose = make(map[string][]string)
		for _, dir := range c.DebugDirs {
			entries, _ := os.ReadDir(dir) // what cannot be read gives no names
			for _, entry := range entries {
				path := filepath.Join(dir, entry.Name())
				_ = withELF(path, func(sections sectionReader, _ *os.File) error {
					found := gnuBuildID(sections.file)
					c.loose[found] = append(c.loose[found], path)
					return nil
				})
			}
		}
	}
	return c.loose[id]
}

func byBuildID(dir, id string) []string {
	if len(id) <= 2 || strings.Trim(id, "0123456789abcdef") != "" {
		return nil
	}
	return []string{filepath.Join(dir, ".build-id", id[:2], id[2:]+".debug")}
}

// checkDebugFile goes by the link's CRC where the build has no GNU build id.
func checkDebugFile(sections sectionReader, contents io.Reader, id string, link debugLink) error {
	if !strings.HasPrefix(id, hashPrefix) || link.name == "" {
		return checkBuild(sections, contents, id)
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, contents); err != nil {
		return err
	}
	if sum.Sum32() != link.crc {
		return ErrOtherBuild
	}
	return nil
}

// readShared reads the file that .gnu_debugaltlink names by path and build id.
// It returns nil if the file at path has no such link.
func readShared(sections sectionReader, path string, dirs []string) (shared *debugInfo, err error) {
	data, err := sections.read(sections.file.Section(".gnu_debugaltlink"))
	name := stringAt(data, 0)
	if name == "" {
		return nil, err
	}
	id := hex.EncodeToString(data[len(name)+1:])
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	candidates := []string{under(filepath.Dir(path), name)}
	for _, dir := range dirs {
		candidates = append(candidates, filepath.Join(dir, strings.TrimPrefix(name, systemDebugDir)))
		candidates = append(candidates, byBuildID(dir, id)...)
	}
	for _, candidate := range candidates {
		if withELF(candidate, func(sections sectionReader, _ *os.File) (err error) {
			if gnuBuildID(sections.file) != id {
				return ErrOtherBuild
			}
			shared, err = loadDebugInfo(sections)
			return err
		}) == nil {
			return shared, nil
		}
	}
	return nil, fmt.Errorf("no usable copy of %s, which holds part of the debug information", name)
}
