package monitor

import (
	"os"
	"testing"

	"hardrace/internal/outfile"
	"hardrace/internal/report"
)

func TestHalfStoredLedgerIsSweptAway(t *testing.T) {
	dir := t.TempDir()
	var neverCommitted outfile.Batch
	defer neverCommitted.Discard()
	if err := neverCommitted.Add(LedgerPath(dir), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	m, err := New(Options{Dir: dir, Publish: func(*report.Report) error { return nil }})
	if err != nil {
		t.Fatal(err)
	}
	defer m.folder.leave()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v (%v)", entries, err)
	}
}
