package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"hardrace/internal/report"
)

// site is programs/service.c, instrumented in a folder of its own.
type site struct {
	shell
	traced string
}

const traceFolder = "hardrace-traces"

func newSite(t *testing.T, flags ...string) site {
	t.Helper()
	sh := newShell(t)
	return site{sh, sh.instrument(compileProgram(t, "programs/service.c").app, flags...)}
}

// eventually waits for a condition, as long as one command may take.
func (s shell) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(min(*patience, time.Minute) / 2); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s\nthe monitor said:\n%s%s", what, s.text("said"), s.text("notes"))
		}
	}
}

// text is empty for a file that is not there.
func (s shell) text(name string) string {
	text, _ := os.ReadFile(s.path(name))
	return string(text)
}

// service is one running process of a site.
type service struct {
	*process
	name string
}

func (s site) serve(name string) service { return service{s.start(s.traced, name, "racy"), name} }

func (v service) order(what string) {
	v.shell.Helper()
	path := v.shell.path(v.name + "." + what)
	must(v.shell.T, os.WriteFile(path, nil, 0o600))
	v.shell.eventually(path+" is obeyed", func() bool { _, err := os.Stat(path); return err != nil })
}

func (v service) finish() {
	v.shell.Helper()
	v.order("stop")
	if result := v.wait(); result.status != 0 {
		v.shell.Errorf("the program was harmed: %s", result)
	}
}

func (p *process) end(signal syscall.Signal) outcome {
	p.shell.Helper()
	must(p.shell.T, p.Process.Signal(signal))
	return p.wait()
}

// monitor adds its stdout to the file "said", and returns once it is at work.
func (s shell) monitor(flags ...string) *process {
	s.Helper()
	must(s.T, os.WriteFile(s.path("notes"), nil, 0o600))
	p := s.start(slices.Concat([]string{"sh", "-c", `exec "$@" >>said 2>notes`, "sh", tool(s.T), "monitor", traceFolder}, flags)...)
	s.eventually("the monitor starts", func() bool { return strings.Contains(s.text("notes"), traceFolder) })
	return p
}

var toFile = []string{"--format", "json", "-o", "report.json"}

// current is the report of a monitor that was given toFile.
func (s shell) current() (found report.Report) {
	s.Helper()
	must(s.T, json.Unmarshal(readFile(s.T, s.path("report.json")), &found))
	return found
}

var raceHeading = regexp.MustCompile(`(?m)^Race .*on global (\w+)`)

// announced lists the variables of the races in a text.
func announced(text string) (names []string) {
	for _, match := range raceHeading.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

func (s shell) awaitRace(name string) {
	s.Helper()
	s.eventually("the race on "+name+" is reported", func() bool { return slices.Contains(announced(s.text("said")), name) })
}

func (s shell) wantAnnounced(names ...string) {
	s.Helper()
	if got := announced(s.text("said")); !slices.Equal(got, names) {
		s.Errorf("reported %q, want %q:\n%s", got, names, s.text("said"))
	}
}

func (s shell) awaitNoTraces() {
	s.Helper()
	s.eventually("all traces are removed", func() bool {
		entries, _ := os.ReadDir(s.path(traceFolder))
		return !slices.ContainsFunc(entries, os.DirEntry.IsDir)
	})
}

// wantStop ends a monitor that was given toFile, and checks in how many processes each race was.
func (s shell) wantStop(monitor *process, processes int, races map[string]int) report.Report {
	s.Helper()
	result := monitor.end(syscall.SIGTERM)
	found := s.parseReport(readFile(s.T, s.path("report.json")), result)
	got := map[string]int{}
	for _, race := range found.Races {
		got[race.Memory.Name] += race.Processes
	}
	if found.Processes != processes || fmt.Sprint(got) != fmt.Sprint(races) {
		s.Errorf("got %v in %d processes, want %v in %d", got, found.Processes, races, processes)
	}
	return found
}

// TestMonitor runs all its cases at once, whatever -parallel says, since they mostly wait.
func TestMonitor(t *testing.T) {
	t.Parallel()
	traced := newSite(t).traced
	var cases sync.WaitGroup
	for name, check := range map[string]func(site){
		"follows processes as they come":           monitorFollowsProcessesAsTheyCome,
		"stops before the program":                 monitorStopsBeforeTheProgram,
		"states eviction":                          monitorStatesEviction,
		"outlives a killed program":                monitorOutlivesAKilledProgram,
		"outlives its folder":                      monitorOutlivesItsFolder,
		"keeps traces until it can store findings": monitorKeepsTracesUntilItCanStoreFindings,
		"suppresses":                               monitorSuppresses,
		"resumes after SIGKILL":                    func(s site) { monitorResumes(s, syscall.SIGKILL) },
		"resumes after SIGINT":                     func(s site) { monitorResumes(s, syscall.SIGINT) },
		"is scraped by Prometheus":                 monitorIsScraped,
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { check(site{newShell(t), traced}) }) })
	}
	cases.Wait()
}

func monitorFollowsProcessesAsTheyCome(s site) {
	monitor := s.monitor(toFile...) // before the folder exists
	if found := s.current(); found.Processes != 0 || !found.Complete {
		s.Errorf("the first report is not empty: %+v", found)
	}
	busy := s.serve("busy")
	busy.order("early")
	s.awaitRace("early")
	if merged := s.hardrace("merge", "report.json"); merged.status != report.StatusFound {
		s.Errorf("merge does not find the race in the report: %s", merged)
	}
	idle := s.serve("idle")
	idle.order("early")
	idle.order("late")
	s.awaitRace("late")
	busy.finish()
	idle.finish()
	s.awaitNoTraces()
	if found := s.wantStop(monitor, 2, map[string]int{"early": 2, "late": 1}); !found.Complete {
		s.Errorf("something was lost: %+v", found.Losses)
	}
	s.wantAnnounced("early", "late")
}

func monitorResumes(s site, signal syscall.Signal) {
	busy, monitor := s.serve("busy"), s.monitor(toFile...)
	busy.order("early")
	s.awaitRace("early")
	monitor.end(signal)

	busy.order("early")
	busy.order("late")
	monitor = s.monitor(toFile...)
	s.awaitRace("late")
	monitor.end(signal)

	busy.finish()
	monitor = s.monitor(toFile...)
	s.awaitNoTraces()
	monitor.end(signal)

	s.wantStop(s.monitor(toFile...), 1, map[string]int{"early": 1, "late": 1})
	s.wantAnnounced("early", "late")
}

func monitorStopsBeforeTheProgram(s site) {
	busy := s.serve("busy")
	for range 2 {
		monitor := s.monitor(toFile...)
		s.eventually("the process is in the report", func() bool { return s.current().Processes == 1 })
		if found := s.wantStop(monitor, 1, nil); found.Status() != 0 {
			s.Errorf("nothing was found or lost, yet: %+v", found.Losses)
		}
	}

	busy.finish()
	must(s.T, os.RemoveAll(s.path(fmt.Sprint(traceFolder, "/app.traced-", busy.Process.Pid))))
	wantWords(s.T, fmt.Sprint(s.wantStop(s.monitor(toFile...), 1, nil).Losses), "removed before")
}

func monitorStatesEviction(s site) {
	for range 20 {
		must(s.T, os.WriteFile(s.path("brief.stop"), nil, 0o600))
		s.with("HARDRACE_MAX_SIZE=3M").succeed(s.traced, "brief", "ordered")
	}
	result := s.monitor().end(syscall.SIGTERM)
	if wantWords(s.T, s.text("said"), "HARDRACE_MAX_SIZE"); result.status != report.StatusIncomplete {
		s.Errorf("after traces were removed unread: %s", result)
	}
}

func monitorOutlivesAKilledProgram(s site) {
	monitor, busy := s.monitor(toFile...), s.serve("busy")
	busy.order("early")
	busy.end(syscall.SIGKILL)
	s.awaitRace("early")
	s.awaitNoTraces()
	s.wantStop(monitor, 1, map[string]int{"early": 1})
}

func monitorOutlivesItsFolder(s site) {
	monitor, first := s.monitor(toFile...), s.serve("first")
	first.order("early")
	s.awaitRace("early")
	s.eventually("the folder is deleted", func() bool { return os.RemoveAll(s.path(traceFolder)) == nil })
	first.finish()

	second := s.serve("second")
	second.order("early")
	second.order("late")
	s.awaitRace("late")
	second.finish()
	s.awaitNoTraces()
	monitor.end(syscall.SIGKILL)
	s.wantStop(s.monitor(toFile...), 2, map[string]int{"early": 2, "late": 1})
	s.wantAnnounced("early", "late")
}

func monitorKeepsTracesUntilItCanStoreFindings(s site) {
	must(s.T, os.Mkdir(s.path(traceFolder), 0o700))
	monitor := s.monitor()
	// Not even root can rename a file over a folder.
	obstacle := s.path(traceFolder + "/.monitor.json")
	s.eventually("the obstacle is in place", func() bool { _ = os.Remove(obstacle); return os.Mkdir(obstacle, 0o700) == nil })
	busy := s.serve("busy")
	busy.order("early")
	busy.finish()
	s.awaitRace("early")
	monitor.end(syscall.SIGKILL)
	wantWords(s.T, s.text("notes"), ".monitor.json", "cannot be written")

	must(s.T, os.Remove(obstacle))
	monitor = s.monitor(toFile...)
	s.awaitNoTraces()
	s.wantStop(monitor, 1, map[string]int{"early": 1})
}

func monitorSuppresses(s site) {
	busy, monitor := s.serve("busy"), s.monitor()
	busy.order("early")
	s.awaitRace("early")
	if result := monitor.end(syscall.SIGTERM); result.status != report.StatusFound {
		s.Errorf("after a race: %s", result)
	}
	wantWords(s.T, s.text("said"), "1 data race found")

	// New rules cover what was found before, too.
	must(s.T, os.WriteFile(s.path("rules"), []byte("race:race_early\nrace:race_late\n"), 0o600))
	busy.order("late")
	busy.finish()
	monitor = s.monitor(append(toFile, "--suppressions", "rules")...)
	s.awaitNoTraces()
	if found := s.wantStop(monitor, 1, nil); len(found.Pruned) != 2 {
		s.Errorf("want two suppressed races: %+v", found.Pruned)
	}
	s.wantAnnounced("early")
}

func TestMonitorStatesADamagedTrace(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	must(t, os.MkdirAll(sh.path(traceFolder+"/app-1"), 0o700))
	must(t, os.WriteFile(sh.path(traceFolder+"/app-1/trace"), prose(1<<17), 0o600))
	result := sh.monitor("--format", "json").end(syscall.SIGTERM)
	if sh.parseReport([]byte(sh.text("said")), result); result.status != report.StatusIncomplete {
		t.Errorf("no loss was stated: %s", sh.text("said"))
	}
	readFile(t, sh.path(traceFolder+"/app-1/trace")) // what was not read is not removed
}

func TestMonitorRefuses(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	must(t, os.Mkdir(sh.path(traceFolder), 0o700))
	must(t, os.Symlink(traceFolder, sh.path("alias")))
	must(t, os.Mkdir(sh.path("damaged"), 0o700))
	must(t, os.WriteFile(sh.path("damaged/.monitor.json"), []byte(`{"version": 1, "fini`), 0o600))
	monitor := sh.monitor("--listen", "127.0.0.1:0")
	for cause, args := range map[string][]string{
		"another monitor": {"alias"},
		"not a folder":    {"notes"},
		".monitor.json":   {"damaged"},
		"already in use":  {"other", "--listen", sh.metricsAddress()},
		"missing port":    {"other", "--listen", "127.0.0.1"},
	} {
		result := sh.hardrace(append([]string{"monitor"}, args...)...)
		if wantOneLine(t, result.stderr, cause); result.status != statusBadInput {
			t.Errorf("%q: %s", args, result)
		}
	}
	if result := monitor.end(syscall.SIGINT); result.status != 0 {
		t.Errorf("having found nothing: %s", result)
	}
}
