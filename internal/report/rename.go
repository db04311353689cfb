package report

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"hardrace/internal/trace"
)

// renamer gives names, by build id, to the races of reports that were made without them.
type renamer struct {
	modules *moduleSet
	byBuild map[string]*binary
}

func newRenamer(debugDirs []string) *renamer {
	return &renamer{newModuleSet(debugDirs), make(map[string]*binary)}
}

// soleBuilds has the build id of each name that only one build has.
func soleBuilds(modules []Module) map[string]string {
	builds := make(map[string]string)
	for _, module := range modules {
		if id, known := builds[module.Name]; !known && module.BuildID != "" {
			builds[module.Name] = module.BuildID
		} else if known && module.BuildID != "" && module.BuildID != id {
			builds[module.Name] = ""
		}
	}
	return builds
}

// modules yields the name of each that a race mentions, with repeats.
func (race *Race) modules(yield func(string) bool) {
	names := []string{race.Memory.Module}
	race.changePlaces(func(place *Place) {
		for _, frame := range place.Stack {
			names = append(names, frame.Module)
		}
	})
	slices.Values(names)(yield)
}

// changePlaces gives change every place of a race, after copying whatever holds it.
func (race *Race) changePlaces(change func(*Place)) {
	changeOrigin(&race.Memory.Allocated, change)
	for i := range race.Accesses {
		access := &race.Accesses[i]
		change(&access.Place)
		changeOrigin(&access.Created, change)
		changeLocks(&access.Locks, change)
	}
}

func changeOrigin(origin **Origin, change func(*Place)) {
	if *origin != nil {
		*origin = new(**origin)
		change(&(*origin).Place)
	}
}

func changeLocks(locks *[]Lock, change func(*Place)) {
	*locks = append([]Lock{}, *locks...)
	for i := range *locks {
		change(&(*locks)[i].Place)
	}
}

// noteBuilds adds to BuildIDs the modules of a race that builds has.
func (race *Race) noteBuilds(builds map[string]string) {
	noted := make(map[string]string)
	for name := range race.modules {
		if id := builds[name]; id != "" {
			noted[name] = id
		}
	}
	maps.Copy(noted, race.BuildIDs)
	race.BuildIDs = noted
}

// binary is nil if the module's build is unknown.
func (n *renamer) binary(race *Race, module string) *binary {
	id := race.BuildIDs[module]
	if id != "" && n.byBuild[id] == nil {
		n.byBuild[id] = n.modules.add(trace.Module{Manifest: &trace.Manifest{Original: filepath.Base(module), BuildID: id}})
	}
	return n.byBuild[id]
}

// rename leaves the id alone, and adds the alias that the new positions give.
func (n *renamer) rename(race Race, builds map[string]string) Race {
	if race.BuildIDs == nil {
		race.noteBuilds(builds)
	}
	positions := func() [2]position {
		return [2]position{race.position(race.Accesses[0]), race.position(race.Accesses[1])}
	}
	before := positions()
	race.changePlaces(func(place *Place) { place.Stack = n.stack(&race, place.Stack) })
	if after := positions(); after != before {
		race.Aliases = append(slices.Clone(race.Aliases), portableID(after[0], after[1]))
		for _, access := range race.Accesses {
			quoteSource(access.Stack)
		}
	}
	if m := &race.Memory; m.Kind == Global && m.Name == "" {
		if b := n.binary(&race, m.Module); b != nil {
			linked := m.Offset
			b.nameGlobal(m)
			m.Field = b.field(m.Name, linked)
		}
	}
	return race
}

func (n *renamer) renameDeadlock(deadlock Deadlock) Deadlock {
	deadlock.changePlaces(func(place *Place) { place.Stack = n.stack(&Race{BuildIDs: deadlock.BuildIDs}, place.Stack) })
	for _, waiter := range deadlock.Threads {
		quoteSource(waiter.own().Stack)
	}
	return deadlock
}

func (n *renamer) stack(race *Race, stack []Frame) []Frame {
	named := make([]Frame, 0, len(stack))
	for i, frame := range stack {
		frames := stack[i : i+1]
		if isAlone := !frame.Inlined && (i == 0 || !stack[i-1].Inlined); frame.Line == 0 && isAlone {
			if b := n.binary(race, frame.Module); b != nil {
				if found := b.framesAt(frame.Offset); found[0].Line != 0 || frame.Function == "" {
					frames = found
				}
			}
		}
		for _, found := range frames {
			found.Module = frame.Module // one build may have several names
			named = append(named, found)
		}
	}
	return named
}

// symbolError takes the place of what a report said, once this host has found names.
// Otherwise it tells of a debug file that was found but is of no use.
func (n *renamer) symbolError(module Module, reported string) string {
	b := n.byBuild[module.BuildID]
	switch {
	case b == nil || b.table == nil:
		return reported
	case b.table.Damage() != nil:
		return cmp.Or(reported, b.table.Damage().Error())
	case b.err == nil:
		return ""
	}
	return reported
}
