package present

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"hardrace/bench"
)

// Text writes the result as tables.
func Text(w io.Writer, r *bench.Result) error {
	var text strings.Builder
	text.WriteString(heading(r) + "\n")
	for _, s := range sections(r) {
		text.WriteString("\n" + strings.TrimSpace(strings.ToUpper(s.Title)+"\n"+s.About) + "\n")
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		for _, row := range append([][]string{s.Header}, s.Rows...) {
			if row != nil {
				_, _ = fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
			}
		}
		_ = table.Flush()
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}
