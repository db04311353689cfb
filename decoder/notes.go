package decoder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"hardrace/internal/trace"
)

const (
	defineWords = 2 // struct hr_define
	moduleWords = 4 // struct hr_module_note
)

var errBadNote = errors.New("a note is malformed")

// readNote moves past the note at the cursor. Anything else there is an error,
// unless the stream is being passed over.
func (p *process) readNote(s *stream) error {
	note, err := s.record()
	if err != nil {
		return err
	}
	switch head := uint32(note[0]); {
	case head == noteModule<<addressShift:
		err = p.readModule(note[1:])
	case head == noteEra<<addressShift || head == noteRestate<<addressShift:
		err = p.readEraNote(s, noteType(note[0]), note[1:])
	case s.passedOver:
	case head == noteDefine<<addressShift:
		err = p.define(s, note[1:])
	default:
		err = errBadRecord
	}
	if err == nil {
		s.at += len(note)
	}
	return err
}

// splitDefinition reads a struct hr_define. The site lacks its Caller and Via.
func splitDefinition(payload []uint64) (point int, caller uint64, site trace.Site) {
	head := payload[0]
	return int(uint16(head)), uint64(uint16(head >> 16)), trace.Site{
		Kind:     trace.Kind(head >> 32),
		Size:     uint8(head >> 40),
		Location: trace.Location{Module: trace.ModuleID(head >> 48), Offset: payload[1]},
	}
}

func (p *process) define(s *stream, payload []uint64) error {
	if len(payload) < defineWords {
		return errBadNote
	}
	point, caller, site := splitDefinition(payload)
	site.Caller = s.site(caller)
	if point <= rootPoint || point > pointMask || site.Kind > trace.Blocks || (site.Caller == nil && caller != rootPoint) {
		return errBadNote
	}
	delete(s.foreseen, uint16(point))
	if missing := point + 1 - len(s.points); missing > 0 {
		s.points = append(s.points, make([]*trace.Site, missing)...)
	}
	var via []byte
	if len(payload) > defineWords {
		via, _, _ = bytes.Cut(wordBytes(payload[defineWords:]), []byte{0})
	}
	s.points[point] = p.sites.intern(&site, via)
	return nil
}

func (p *process) readModule(payload []uint64) error {
	module, err := parseModule(payload)
	if err == nil && !p.known[module.ID] {
		if p.ring != nil { // every era states them again
			p.known[module.ID] = true
		}
		p.flush()
		p.consumer.Module(module)
	}
	return err
}

func parseModule(payload []uint64) (trace.Module, error) {
	if len(payload) < moduleWords {
		return trace.Module{}, errBadNote
	}
	sizes, text := payload[3], wordBytes(payload[moduleWords:])
	pathSize, manifestSize := int(uint16(sizes>>16)), int(sizes>>32)
	if pathSize+manifestSize > len(text) {
		return trace.Module{}, errBadNote
	}
	module := trace.Module{
		ID:   trace.ModuleID(sizes),
		Path: string(text[:pathSize]),
		Base: payload[0], Start: payload[1], End: payload[2],
	}
	if manifestSize > 0 {
		module.Manifest = new(trace.Manifest)
		if err := json.Unmarshal(text[pathSize:][:manifestSize], module.Manifest); err != nil {
			return module, fmt.Errorf("a module's manifest is malformed: %w", err)
		}
	}
	return module, nil
}
