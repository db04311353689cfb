package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// prometheusTool is on PATH, or where scripts/install-packages.sh unpacks it.
func prometheusTool(t *testing.T, name string) string {
	t.Helper()
	for _, place := range []string{name, "/usr/local/lib/hardrace-tests/" + name} {
		if path, err := exec.LookPath(place); err == nil {
			return path
		}
	}
	t.Skipf("needs %s: run scripts/install-packages.sh test", name)
	return ""
}

func (s shell) metricsAddress() string {
	s.Helper()
	match := regexp.MustCompile(`http://(\S+)/metrics`).FindStringSubmatch(s.text("notes"))
	if match == nil {
		s.Fatalf("the monitor does not say where it listens: %s", s.text("notes"))
	}
	return match[1]
}

// fetch gives the empty string if the server does not answer.
func fetch(address, path string) string {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func (s shell) metric(name string) float64 {
	s.Helper()
	for line := range strings.Lines(fetch(s.metricsAddress(), "/metrics")) {
		if text, found := strings.CutPrefix(line, name+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			must(s.T, err)
			return value
		}
	}
	s.Fatalf("there is no metric %s", name)
	return 0
}

// sockets returns the inode numbers of those that a process has open.
func sockets(p *process) (inodes []string) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Process.Pid))
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if inode, found := strings.CutPrefix(target, "socket:"); found {
			inodes = append(inodes, strings.Trim(inode, "[]"))
		}
	}
	return inodes
}

// listeningAddress waits until a process that was given port 0 on loopback has a port.
func listeningAddress(p *process) (address string) {
	p.shell.Helper()
	p.shell.eventually(p.Path+" listens", func() bool {
		table := readFile(p.shell.T, "/proc/net/tcp")
		for _, inode := range sockets(p) {
			if match := regexp.MustCompile(`0100007F:(\w+) 0+:0+ 0A .* ` + inode + ` `).FindSubmatch(table); match != nil {
				port, _ := strconv.ParseUint(string(match[1]), 16, 16)
				address = fmt.Sprint("127.0.0.1:", port)
			}
		}
		return address != ""
	})
	return address
}

func TestMonitorOpensNoPortUnlessAsked(t *testing.T) {
	t.Parallel()
	for want, flags := range [][]string{nil, {"--listen", "127.0.0.1:0"}} {
		monitor := newShell(t).monitor(flags...)
		if got := sockets(monitor); len(got) != want {
			t.Errorf("with %q it has %d sockets, want %d", flags, len(got), want)
		}
		monitor.end(syscall.SIGTERM)
	}
}

func deployFile(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "deploy", name))
	must(t, err)
	return path
}

func monitorIsScraped(s site) {
	t := s.T
	defer s.monitor("--listen", "127.0.0.1:0").end(syscall.SIGTERM)
	defer s.serve("busy").finish()
	configuration := fmt.Sprintf(`{global: {scrape_interval: 200ms, evaluation_interval: 200ms}, rule_files: [%q],
  scrape_configs: [{job_name: hardrace, static_configs: [{targets: [%q]}]}]}`, deployFile(t, "alerts.yml"), s.metricsAddress())
	must(t, os.WriteFile(s.path("prometheus.yml"), []byte(configuration), 0o600))
	server := s.start(prometheusTool(t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path="+s.path("series"), "--web.listen-address=127.0.0.1:0")
	defer server.end(syscall.SIGKILL)
	address := listeningAddress(server)
	awaitSeries := func(query string) {
		t.Helper()
		s.eventually("Prometheus has "+query, func() bool {
			var answer struct {
				Data struct{ Result []json.RawMessage }
			}
			return json.Unmarshal([]byte(fetch(address, "/api/v1/query?query="+query)), &answer) == nil && len(answer.Data.Result) == 1
		})
	}
	awaitSeries(`hardrace_races==0`)
	awaitSeries(`hardrace_records_total>0`)
	awaitSeries(`hardrace_live_processes==1`)
	must(t, os.WriteFile(s.path("busy.early"), nil, 0o600))
	awaitSeries(`ALERTS{alertname="HardraceRaceFound",alertstate="firing"}`)

	for _, name := range regexp.MustCompile(`hardrace_\w+`).FindAllString(string(readFile(t, deployFile(t, "alerts.yml"))), -1) {
		awaitSeries(name)
	}
	s.stdin = fetch(s.metricsAddress(), "/metrics")
	s.succeed(prometheusTool(t, "promtool"), "check", "metrics")
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	sh, promtool := newShell(t), prometheusTool(t, "promtool")
	sh.succeed(promtool, "check", "rules", "--lint-fatal", deployFile(t, "alerts.yml"))
	sh.succeed(promtool, "test", "rules", deployFile(t, "alerts_test.yml"))
}

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skipf("needs systemd: %v", err)
	}
	sh := newShell(t)
	unit := strings.ReplaceAll(string(readFile(t, deployFile(t, "hardrace-monitor.service"))), "/usr/local/bin/hardrace", tool(t))
	must(t, os.WriteFile(sh.path("hardrace-monitor.service"), []byte(unit), 0o644))
	// A setting that it does not know is only a warning.
	if result := sh.run("systemd-analyze", "verify", sh.path("hardrace-monitor.service")); result.status != 0 || strings.Contains(result.stderr, "hardrace-monitor") {
		t.Errorf("the unit is faulty: %s", result)
	}
}
