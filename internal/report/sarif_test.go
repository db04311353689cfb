package report_test

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

// richReport has every shape of entry, with name wherever a user's text can be.
func richReport(t *testing.T, directory, name string) *report.Report {
	t.Helper()
	b := newBank(t, directory)
	process := sampleProcess(b)
	write := via(trace.Write, name, b.site(trace.Call, "main", "finish", via(trace.Call, name, nil)))
	nowhere := via(trace.Write, name, nil)
	process.Races = append(process.Races, race(b.global("vault")+8, write, write), race(1, nowhere, nowhere))
	process.Pruned = []finding.Pruned{handover(b)}
	process.Losses = []trace.Loss{{Reason: name}}
	process.Modules[1].Manifest.Original = "/" + name
	return report.Build([]finding.Process{process}, report.Options{ShowPruned: true})
}

func TestSARIFFitsItsSchema(t *testing.T) {
	path := cmp.Or(os.Getenv("SARIF_SCHEMA"), "../../../shared/data/sarif-schema-2.1.0.json")
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs OASIS's sarif-schema-2.1.0.json, named by SARIF_SCHEMA: %v", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range []*report.Report{build(finding.Process{}), richReport(t, "/src", "f"), luckyReport(t, report.Options{}), richReport(t, "c:a b%zz#?\\é", "\xff {0} [a](b)\n")} {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(render(t, r, report.SARIF, false)))
		if err == nil {
			err = schema.Validate(document)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestSARIFPlacesEachRace(t *testing.T) {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	r := richReport(t, here+"/a b", "{0}")
	log, err := sarif.FromString(render(t, r, report.SARIF, false))
	if err != nil {
		t.Fatal(err)
	}
	run := log.Runs[0]
	if len(run.Results) != len(r.Races)+1 || len(run.Results[len(r.Races)].Suppressions) != 1 {
		t.Fatalf("%d results for %d races and a pruned pair", len(run.Results), len(r.Races))
	}
	first := run.Results[0]
	place := first.Locations[0].PhysicalLocation
	if *place.ArtifactLocation.URI != "a%20b/bank.c" || *place.Region.StartLine != 8 || len(first.Stacks) != 2 ||
		first.PartialFingerprints["hardraceId/v1"] != r.Races[0].ID || !strings.Contains(*first.Message.Text, "global balance") {
		t.Errorf("the first result is at %s:%d: %+v", *place.ArtifactLocation.URI, *place.Region.StartLine, first)
	}
	gaps := run.Invocations[0].ToolExecutionNotifications
	if got := *gaps[len(gaps)-1].Message.Text; got != "Trace lost: {{0}}" {
		t.Errorf("the last notification is %q", got)
	}
}
