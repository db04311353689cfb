package decoder

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"hardrace/internal/elffile"
	"hardrace/internal/trace"
)

// siteMaps finds the site map of a module.
type siteMaps struct {
	folder string // where a deployed binary has left copies
	read   map[siteMapKey]*siteMap
}

type siteMapKey struct {
	name   string
	module trace.ModuleID
}

func siteMapsNear(perfData string) siteMaps {
	return siteMaps{filepath.Join(filepath.Dir(perfData), "..", trace.SiteMapFolder), map[siteMapKey]*siteMap{}}
}

type siteMap struct {
	sites []mappedSite // ascending by ip
	// firsts has the index of the first site at or after each multiple of siteSpacing from the lowest ip.
	firsts []uint32
}

const siteSpacing = 16

type mappedSite struct {
	place  place
	ip     uint64
	offset int64
	stride int32
	size   uint16
	role   trace.Role
}

// mappedSites is a site map at the addresses of one process.
type mappedSites struct {
	*siteMap
	base, start, end uint64
}

func (m *mappedSites) holds(ip uint64) bool { return m.start <= ip && ip < m.end }

func (m *mappedSites) at(ip uint64) []mappedSite {
	ip -= m.base
	if len(m.sites) == 0 || (ip-m.sites[0].ip)/siteSpacing >= uint64(len(m.firsts)) {
		return nil
	}
	first := int(m.firsts[(ip-m.sites[0].ip)/siteSpacing])
	for first < len(m.sites) && m.sites[first].ip < ip {
		first++
	}
	limit := first
	for limit < len(m.sites) && m.sites[limit].ip == ip {
		limit++
	}
	return m.sites[first:limit]
}

func (s siteMaps) load(module trace.Module) (*mappedSites, error) {
	key := siteMapKey{module.Manifest.SiteMap, module.ID}
	if s.read[key] == nil {
		contents := s.contentsOf(module)
		if trace.SiteMapName(contents) != key.name {
			return nil, fmt.Errorf("its packets cannot be read without %s as it was when it ran; put that file back", module.Path)
		}
		parsed, err := parseSiteMap(contents, module.ID)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", module.Path, err)
		}
		s.read[key] = parsed
	}
	return &mappedSites{s.read[key], module.Base, module.Start, module.End}, nil
}

// contentsOf may return anything; the name is a check.
func (s siteMaps) contentsOf(module trace.Module) []byte {
	kept := filepath.Join(s.folder, filepath.Base(module.Manifest.SiteMap))
	if info, err := os.Stat(kept); err == nil && info.Mode().IsRegular() && info.Size() <= elffile.MaxSize {
		if contents, _ := os.ReadFile(kept); trace.SiteMapName(contents) == module.Manifest.SiteMap {
			return contents
		}
	}
	contents, _ := elffile.ReadSection(module.Path, trace.SiteMapSection)
	return contents
}

func parseSiteMap(contents []byte, module trace.ModuleID) (*siteMap, error) {
	const largestUnit = 64
	sites := make([]trace.WriteSite, len(contents)/binary.Size(trace.WriteSite{}))
	if _, err := binary.Decode(contents, binary.LittleEndian, sites); err != nil {
		return nil, err
	}
	m := &siteMap{sites: make([]mappedSite, len(sites))}
	for i, site := range sites {
		if i > 0 && site.IP < sites[i-1].IP || site.IP-sites[0].IP > elffile.MaxSize {
			return nil, fmt.Errorf("%w: its site map is out of order", elffile.ErrDamaged)
		}
		m.sites[i] = mappedSite{
			place{offset: site.Place, module: module, kind: site.Kind, size: uint8(min(site.Size, largestUnit))},
			site.IP, site.Offset, site.Stride, site.Size, site.Role,
		}
		for uint64(len(m.firsts)) <= (site.IP-sites[0].IP)/siteSpacing {
			m.firsts = append(m.firsts, uint32(i))
		}
	}
	return m, nil
}
