package report

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"hardrace/internal/trace"
)

const (
	// sourceRoot stands for the working directory: code hosts place a result
	// only if its path is relative to the repository.
	sourceRoot = "SRCROOT"
)

// sarifRule is a kind of result.
type sarifRule struct{ id, name, level, title, description, help string }

const raceHelp = "Hold one lock at both accesses, make both atomic, or finish one before the other can start."

// The indices of sarifRules.
const (
	raceRule = iota
	potentialRule
	deadlockRule
)

var sarifRules = [...]sarifRule{
	raceRule: {"data-race", "DataRace", "error", "Data race", "Two threads touch the same memory, one of them writes, and nothing orders them.", raceHelp},
	potentialRule: {
		"potential-data-race", "PotentialDataRace", "warning", "Potential data race",
		"Two threads touch the same memory, one of them writes, they hold no common lock, and they were " + whyPotential + ".", raceHelp,
	},
	deadlockRule: {
		"deadlock", "Deadlock", "error", "Deadlock", "Threads wait for something that none of them can bring about.",
		"Take locks in one order everywhere, hold none while waiting for another thread, and check a condition under its mutex before waiting.",
	},
}

type sarifBuilder struct {
	report *Report
	root   string // empty if unknown
}

func (r *Report) sarif() *sarif.Report {
	b := sarifBuilder{report: r}
	run := sarif.NewRun()
	if root, err := os.Getwd(); err == nil {
		b.root = strings.TrimSuffix(root, "/") + "/"
		run.OriginalUriBaseIds = map[string]sarif.ArtifactLocation{sourceRoot: *sarif.NewArtifactLocation().WithURI(uriOf(b.root))}
	}
	driver := sarif.NewToolComponent().WithName("hardrace")
	for _, kind := range sarifRules {
		rule := sarif.NewReportingDescriptor().WithID(kind.id).WithName(kind.name)
		rule.ShortDescription = &sarif.MultiformatMessageString{Text: new(kind.title)}
		rule.FullDescription = &sarif.MultiformatMessageString{Text: new(kind.description)}
		rule.Help = &sarif.MultiformatMessageString{Text: new(kind.help)}
		driver.AddRule(rule)
	}
	run.Tool = sarif.NewTool().WithDriver(driver)

	invocation := sarif.NewInvocation().WithExecutionSuccessful(true)
	for _, gap := range r.gaps() {
		invocation.AddToolExecutionNotification(sarif.NewNotification().WithMessage(sarifMessage(gap.Label + ": " + gap.Text)))
	}
	run.AddInvocation(invocation)

	for _, race := range r.Races {
		run.Results = append(run.Results, b.result(race, raceRule))
	}
	for _, race := range r.Potential {
		run.Results = append(run.Results, b.result(race, potentialRule))
	}
	for _, pruned := range r.shownPruned() {
		rule := raceRule
		if pruned.Potential {
			rule = potentialRule
		}
		result := b.result(pruned.Race, rule)
		kind := "external"
		if pruned.Reason != Suppressed {
			kind = "inSource"
		}
		run.Results = append(run.Results, result.WithLevel("note").AddSuppression(sarif.NewSuppression().WithKind(kind).WithJustification(pruned.why())))
	}
	for _, deadlock := range r.Deadlocks {
		run.Results = append(run.Results, b.deadlock(deadlock))
	}
	for _, pruned := range r.shownPrunedDeadlocks() {
		suppression := sarif.NewSuppression().WithKind("external").WithJustification(pruned.asPruned().why())
		run.Results = append(run.Results, b.deadlock(pruned.Deadlock).WithLevel("note").AddSuppression(suppression))
	}
	log := sarif.NewReport()
	log.AddRun(run)
	return log
}

// newResult takes what races and deadlocks have in common.
func (b sarifBuilder) newResult(index int, entry Race, text string) *sarif.Result {
	rule, properties := sarifRules[index], sarif.NewPropertyBag()
	result := sarif.NewResult().WithRuleID(rule.id).WithRuleIndex(index).WithLevel(rule.level)
	result.PartialFingerprints = map[string]string{"hardraceId/v1": entry.ID}
	if entry.Unconfirmed {
		result.WithLevel("warning").Properties, rule.title = properties.Add("unconfirmed", true), rule.title+" (unconfirmed)"
	}
	if entry.Witness != "" {
		result.Properties = properties.Add("witness", entry.Witness)
	}
	entry.Evidence = Evidence{}
	if remarks := entry.remarks(b.report); b.report.isMerged && len(remarks) > 0 {
		result.Properties = properties.Add("seen", strings.Join(remarks, "; ")).Add("hosts", entry.Hosts)
	}
	return result.WithMessage(sarifMessage(rule.title + " " + text + "."))
}

func (b sarifBuilder) deadlock(d Deadlock) *sarif.Result {
	sentences := d.sentences()
	result := b.newResult(deadlockRule, Race{ID: d.ID, Processes: d.Processes, Seen: d.Seen, Evidence: d.Evidence}, d.describe()+": "+strings.Join(sentences, "; "))
	for i, waiter := range d.Threads {
		notes := append([]note{{sentences[i], Place{Stack: waiter.Stack}}}, waiter.background()...)
		if i == 0 {
			result.AddLocation(b.place(waiter.own(), sentences[0]))
			notes = notes[1:]
		}
		for _, note := range notes {
			result.AddRelatedLocation(b.place(note.own(), note.sentence()).WithID(len(result.RelatedLocations)))
		}
		b.addStack(result, waiter.Thread, waiter.Place, sentences[i])
	}
	return result
}

func (b sarifBuilder) result(race Race, index int) *sarif.Result {
	first, second := race.Accesses[0], race.Accesses[1]
	result := b.newResult(index, race, fmt.Sprintf("on %s: %s; %s", race.Memory.describe(), first.sentence(), second.sentence()))
	result.AddLocation(b.place(first.Place, first.sentence()))
	// Ids keep related locations distinct, as the schema demands.
	result.AddRelatedLocation(b.place(second.Place, second.sentence()).WithID(0))
	for i, note := range race.notes() {
		result.AddRelatedLocation(b.place(note.Place, note.sentence()).WithID(i + 1))
	}
	for _, access := range race.Accesses {
		b.addStack(result, access.Thread, access.Place, access.sentence())
	}
	return result
}

func (b sarifBuilder) addStack(result *sarif.Result, thread trace.ThreadID, place Place, text string) {
	stack := sarif.NewStack().WithMessage(sarifMessage(text))
	for _, frame := range place.Stack {
		entry := sarif.NewStackFrame().WithLocation(b.location(frame)).WithThreadID(int(thread))
		if frame.Module != "" {
			entry.WithModule(frame.Module)
		}
		stack.AddFrame(entry)
	}
	if len(stack.Frames) > 0 {
		result.AddStack(stack)
	}
}

func (b sarifBuilder) place(place Place, text string) *sarif.Location {
	var frame Frame
	if len(place.Stack) > 0 {
		frame = place.Stack[0]
	}
	return b.location(frame).WithMessage(sarifMessage(text))
}

func (b sarifBuilder) location(frame Frame) *sarif.Location {
	location := sarif.NewLocation()
	if frame.Function != "" {
		location.AddLogicalLocation(sarif.NewLogicalLocation().WithFullyQualifiedName(frame.Function).WithKind("function"))
	}
	physical := sarif.NewPhysicalLocation()
	switch {
	case frame.Line != 0 && frame.File != "":
		physical.WithArtifactLocation(b.artifact(frame.File)).WithRegion(sarif.NewRegion().WithStartLine(frame.Line))
	case frame.Module != "":
		physical.WithArtifactLocation(b.artifact(frame.modulePath))
		physical.WithAddress(sarif.NewAddress().WithAbsoluteAddress(int(frame.Offset)).WithKind("instruction").WithFullyQualifiedName(frame.where()))
	default:
		return location
	}
	return location.WithPhysicalLocation(physical)
}

func (b sarifBuilder) artifact(path string) *sarif.ArtifactLocation {
	artifact := sarif.NewArtifactLocation()
	if relative, inside := strings.CutPrefix(path, b.root); inside && b.root != "" {
		return artifact.WithURI(uriOf(relative)).WithURIBaseID(sourceRoot)
	}
	return artifact.WithURI(uriOf(path))
}

func uriOf(path string) string {
	uri := url.URL{Path: path}
	if filepath.IsAbs(path) {
		uri.Scheme = "file"
	}
	return uri.String()
}

// sarifEscapes keeps names from reading as placeholders or links: SARIF 2.1.0, sections 3.11.5 and 3.11.6.
var sarifEscapes = strings.NewReplacer("{", "{{", "}", "}}", "](", `\](`)

func sarifMessage(text string) *sarif.Message {
	return sarif.NewMessage().WithText(sarifEscapes.Replace(text))
}
