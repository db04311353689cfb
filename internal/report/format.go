package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Format is a way to write a report. *Format is a pflag.Value, and the zero
// Format is Text.
type Format int

// The formats.
const (
	Text Format = iota
	JSON
	SARIF
	HTML
)

var formatNames = []string{Text: "text", JSON: "json", SARIF: "sarif", HTML: "html"}

func (f Format) String() string {
	if f < 0 || int(f) >= len(formatNames) {
		return fmt.Sprintf("Format(%d)", int(f))
	}
	return formatNames[f]
}

// Set chooses a format by name.
func (f *Format) Set(name string) error {
	index := slices.Index(formatNames, name)
	if index < 0 {
		return fmt.Errorf("the formats are %s", strings.Join(formatNames, ", "))
	}
	*f = Format(index)
	return nil
}

// Type is what a usage message shows after the flag.
func (Format) Type() string { return strings.Join(formatNames, "|") }

// Write writes the report. Only Text has colour.
func (r *Report) Write(w io.Writer, format Format, colour bool) error {
	switch format {
	case Text:
		return r.writeText(w, colour, r.Races)
	case JSON:
		return writeJSON(w, r)
	case SARIF:
		return writeJSON(w, r.sarif())
	case HTML:
		return r.writeHTML(w)
	}
	return fmt.Errorf("cannot write a report as %v", format)
}

func writeJSON[T any](w io.Writer, document *T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
