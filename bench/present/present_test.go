package present

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"html"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hardrace/bench"
)

const hostile = `</script><b>"'&__f__{a|b}` + "\x1b[2J\n"

func example() *bench.Result {
	timed := func(variant bench.Variant, seconds ...float64) bench.Cell {
		cell := bench.Cell{Variant: variant, Output: bench.Same}
		for _, s := range seconds {
			cell.Samples = append(cell.Samples, bench.Sample{Seconds: s, Memory: 3 << 20})
		}
		return cell
	}
	workload := func(name string, cells ...bench.Cell) bench.Measured {
		return bench.Measured{Name: name, Group: name, Points: bench.Points{Rules: []bench.RuleCount{{Rule: "traced", Static: 1}, {Rule: hostile, Static: 3}}},
			Main: bench.Series{Size: bench.Size{Threads: 2, Scale: 1}, Cells: append(cells, timed(bench.Native, 1, 1, 1))}}
	}
	r := &bench.Result{Host: hostile, Workloads: []bench.Measured{
		workload("quiet", timed(bench.Pruned, 0.9, 1, 1.2), bench.Cell{Variant: bench.DRD, Missing: hostile}),
		workload(hostile, timed(bench.Pruned, 3, 4, 5), bench.Cell{Variant: bench.Run, Problem: "capped", Losses: []string{"capped"}}),
	}}
	r.Summarise()
	return r
}

func render(t *testing.T, write func(io.Writer, *bench.Result) error) string {
	t.Helper()
	var text strings.Builder
	if err := write(&text, example()); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(text.String(), "\x1b[2J") {
		t.Error("a control sequence came through")
	}
	return text.String()
}

func TestText(t *testing.T) {
	text := strings.Join(strings.Fields(render(t, Text)), " ")
	for _, want := range []string{"3 rounds at 2 threads, scale 1, with 75% confidence", "quiet 1.00 (1.00-1.00) ~1.00 (0.900-1.20)",
		"4.00 (3.00-5.00) see remarks", "geo. mean 2.00 (1.64-2.45) of 2", "quiet 3.0 MiB 3.0 MiB", "part, in run", "quiet 4 25.0% 75.0%",
		"quiet: drd is missing: </script>", "run does not count at 2 threads, scale 1: capped"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %s", want, text)
		}
	}
}

func TestBudgets(t *testing.T) {
	timed := func(variant bench.Variant, sample bench.Sample) bench.Cell {
		return bench.Cell{Variant: variant, Samples: []bench.Sample{sample, sample}}
	}
	r := &bench.Result{
		Workloads: []bench.Measured{{Name: "server", Budgets: bench.Series{Cells: []bench.Cell{
			timed(bench.Native, bench.Sample{Seconds: 1, CPUSeconds: 2, Throughput: 1000}),
			timed("budget 1%", bench.Sample{Seconds: 1.01, CPUSeconds: 1.99, Throughput: 980})}}}},
		Bugs: []bench.Bug{
			{Name: "easy", Tallies: []bench.Tally{{Variant: "budget 1%", Runs: 50, Found: 50}, {Variant: bench.Pruned, Runs: 50, Found: 50}}},
			{Name: "hard", Tallies: []bench.Tally{{Variant: "budget 1%", Runs: 50, Found: 40, False: 1, Problems: []string{"false race: here"}}}}},
	}
	r.Summarise()
	var plain, page strings.Builder
	if err := errors.Join(Text(&plain, r), Page(&page, r)); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(plain.String()), " ")
	for _, want := range []string{"1% 1 +1.00% (+1.00 to +1.00) -0.50% (-0.50 to -0.50) +2.00% (+2.00 to +2.00)", "980 against 1000", "program budget 1% complete",
		"hard 40 of 50 0 of 0", "all, % 90.0 (82.6-94.5) 100 (92.9-100)", "runs with a false race 1 0", "hard: budget 1%: false race: here"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %s", want, text)
		}
	}
	if charts := strings.Count(page.String(), `<div data-chart="`); charts != 2 {
		t.Errorf("the page has %d charts", charts)
	}
}

func TestPageKeepsNamesAsText(t *testing.T) {
	page, script, _ := strings.Cut(render(t, Page), "<script>")
	if strings.Contains(script, "\r") {
		t.Error("a browser would refuse the script, whose hash it takes without carriage returns")
	}
	if strings.Contains(page, "</script>") || strings.Contains(page, "<b>") || strings.Contains(page, "src=") {
		t.Errorf("the page has markup from a name, or loads something:\n%s", page)
	}
	var first struct {
		Option struct{ XAxis []struct{ Data []string } }
	}
	encoded := regexp.MustCompile(`data-chart="([^"]*)"`).FindStringSubmatch(page)[1]
	if err := json.Unmarshal([]byte(html.UnescapeString(encoded)), &first); err != nil {
		t.Fatal(err)
	}
	if names := first.Option.XAxis[0].Data; names[1] != `</script><b>"'&__f__{a|b}\x1b[2J\n` {
		t.Errorf("the chart's names are %q", names)
	}
}

func TestImageKeepsNamesAsText(t *testing.T) {
	var image struct {
		Texts []string   `xml:"text"`
		Dots  []struct{} `xml:"g"`
	}
	if err := xml.Unmarshal([]byte(render(t, Image)), &image); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(image.Texts, hostile[:maxLabel]) || len(image.Dots) != 5 {
		t.Errorf("the image has %d dots and the texts %q", len(image.Dots), image.Texts)
	}
}
