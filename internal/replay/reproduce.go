package replay

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"hardrace/internal/elffile"
	"hardrace/internal/report"
	"hardrace/internal/symbols"
	"hardrace/internal/witness"
	"hardrace/rewrite/bundle"
	"hardrace/runtime/schedule"
)

// Reproduction is a witness, and the command that it is to be replayed with.
type Reproduction struct {
	*witness.Witness
	// Run has its input from the witness, unless that has no command.
	Run witness.Command

	path string
}

// Prepare reads a witness and checks it against the program. If args is not empty, it stands in for the witness's command.
func Prepare(path string, args []string) (*Reproduction, error) {
	w, err := witness.Read(path)
	if err != nil {
		return nil, err
	}
	r := &Reproduction{Witness: w, path: path}
	switch {
	case w.Trace != "" || len(w.Lines) > 0:
		return nil, fmt.Errorf("%s: orders the lines of an STD trace, which has no program to run; read its lines instead", path)
	case len(args) > 0:
		if r.Run, err = CommandOf(args); err != nil {
			return nil, err
		}
		if w.Command != nil {
			r.Run.Input = w.Command.Input
		}
	case w.Command == nil:
		return nil, fmt.Errorf("%s: came from a stored trace, and has no command; add `-- APP ARGS`, with the original program", path)
	default:
		r.Run = *w.Command
		for _, needed := range []string{r.Run.Program, r.Run.Folder} {
			if _, err := os.Stat(needed); err != nil {
				return nil, fmt.Errorf("%s: %s is not there; add `-- APP ARGS` to say what to run", path, needed)
			}
		}
	}
	return r, r.checkFiles()
}

// checkFiles covers the modules that the program starts with.
func (r *Reproduction) checkFiles() error {
	for i, path := range append([]string{r.Run.Program}, bundle.LibrariesOf(r.Run.Program)...) {
		wanted, isNamed := r.buildOf(i, path)
		if !isNamed {
			continue
		}
		file, err := elffile.Open(path)
		if err != nil {
			return err
		}
		if err := r.checkBuild(wanted, path, symbols.BuildID(file.ELF, file.Data)); err != nil {
			return err
		}
	}
	return nil
}

// buildOf returns what the witness has for the nth module of a process. Files may have moved, and the program may have another name.
func (r *Reproduction) buildOf(nth int, path string) (witness.Build, bool) {
	for i, build := range r.Builds {
		if i == 0 && nth == 0 || i > 0 && nth > 0 && filepath.Base(build.Path) == filepath.Base(path) {
			return build, true
		}
	}
	return witness.Build{}, false
}

func (r *Reproduction) checkBuild(wanted witness.Build, path, id string) error {
	if id == wanted.ID {
		return nil
	}
	return fmt.Errorf("%s: is for another build of %s (%s, not %s); use that build, or run `hardrace predict` again", r.path, path, wanted.ID, id)
}

// Stage rewrites the program as it was for the witness.
func (r *Reproduction) Stage(options bundle.Options) (*Subject, error) {
	if err := options.Libraries.Set(cmp.Or(r.Libraries, "all")); err != nil {
		return nil, fmt.Errorf("%s: %w: libs: %w", r.path, witness.ErrDamaged, err)
	}
	return Stage(r.Run, options)
}

// follower knows the program by the name that it has now.
func (r *Reproduction) follower() *schedule.Follower {
	rename := func(step witness.Step) witness.Step {
		if len(r.Builds) > 0 && step.Module == r.Builds[0].Name {
			step.Module = filepath.Base(r.Run.Program)
		}
		return step
	}
	var order witness.Order
	if r.Order.Start != nil {
		order.Start = new(rename(*r.Order.Start))
	}
	for _, step := range r.Order.Turns {
		order.Turns = append(order.Turns, rename(step))
	}
	return schedule.Follow(order)
}

// Replayed is how a replay went.
type Replayed struct {
	Report *report.Report
	// Verdict is a sentence, and Status the exit status that it calls for.
	Verdict string
	Status  int

	token string // what stood in for the witness of the finding
	stop  *stop
}

// Replay runs the program in the witness's order, with this process's output.
func (r *Reproduction) Replay(ctx context.Context, subject *Subject, options report.Options) (Replayed, error) {
	policy := r.follower()
	setting := Setting{Policy: policy, IsShown: true}
	if r.Command == nil {
		setting.Stdin = os.Stdin
	}
	run, err := subject.Run(ctx, setting)
	if err != nil {
		return Replayed{}, err
	}
	return r.judge(run, policy, options)
}

func (r *Reproduction) isShownBy(entry report.Entry) bool {
	ids := append([]string{r.Finding.ID}, r.Finding.Aliases...)
	return kindOf(entry) == r.Finding.Kind && slices.ContainsFunc(ids, func(id string) bool { return id == entry.ID || slices.Contains(entry.Aliases, id) })
}

func (r *Reproduction) judge(run *Run, policy *schedule.Follower, options report.Options) (Replayed, error) {
	for i, build := range buildsOf(&run.Scheduled) {
		if wanted, isNamed := r.buildOf(i, build.Path); isNamed {
			if err := r.checkBuild(wanted, build.Path, build.ID); err != nil {
				return Replayed{}, err
			}
		}
	}
	found := report.Build(run.Processes(), options)
	if run.Ending == schedule.Exited {
		found.ExitStatus = &run.Status
	}
	subject := fmt.Sprintf("%s %s", r.Finding.Kind, r.Finding.ID)
	entries := found.Entries()
	status := report.StatusIncomplete
	if found.ExitStatus != nil && len(found.Losses) == 0 {
		status = run.Status
	}
	i, token := slices.IndexFunc(entries, r.isShownBy), ""
	if i >= 0 {
		token = entries[i].Witness
	}
	for _, entry := range entries {
		entry.Witness = ""
	}
	if i >= 0 {
		if entries[i].Witness = r.path; entries[i].IsSuppressed {
			return Replayed{found, subject + " happened, and is suppressed", status, token, nil}, nil
		}
		return Replayed{found, subject + " reproduced", report.StatusFound, token, nil}, nil
	}
	subject += " not reproduced: "
	turns, all := policy.Taken()
	switch {
	case run.Ending == schedule.Cancelled:
		subject += "the run was interrupted"
	case all:
		return Replayed{found, subject + "the run kept to its schedule", status, token, nil}, nil
	case policy.HasStarted():
		subject += fmt.Sprintf("the run left its schedule before turn %d of %d (%s)", turns+1, len(r.Order.Turns), r.Order.Turns[turns])
	default:
		subject += "the run left its schedule before the order began"
	}
	found.Complete = false
	return Replayed{found, subject, report.StatusIncomplete, token, nil}, nil
}
