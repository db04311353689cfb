package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hardrace/internal/analysis"
	"hardrace/internal/monitor"
	"hardrace/internal/report"
	"hardrace/internal/terminal"
)

type monitorFlags struct {
	reportFlags
	listen    string
	maxMemory int
}

func newMonitor() *cobra.Command {
	flags := monitorFlags{maxMemory: 1 << 30}
	command := &cobra.Command{
		Use:   "monitor DIR",
		Short: "Follow the traces of running programs, and report races as they happen",
		Args:  expectArgs(cobra.ExactArgs(1), "one trace folder"),
		RunE:  func(_ *cobra.Command, args []string) error { return flags.monitor(args[0]) },
	}
	flags.addTo(command)
	command.Flags().StringVar(&flags.listen, "listen", "", "serve Prometheus metrics at `ADDR`, such as 127.0.0.1:9466")
	command.Flags().Func("max-memory", "remember accesses in at most `SIZE` for all processes (default 1GiB)", flags.setMaxMemory)
	return command
}

func (f *monitorFlags) setMaxMemory(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < monitor.LeastMemory || size > math.MaxInt {
		return fmt.Errorf("give a size of at least %s, as in 512MiB", humanize.IBytes(monitor.LeastMemory))
	}
	f.maxMemory = int(size)
	return nil
}

func (f *monitorFlags) monitor(dir string) error {
	if dir == "" {
		return errors.New("the trace folder's name is empty; name the one that HARDRACE_DIR names")
	}
	if err := f.prepare(append(analysis.Inputs(dir), monitor.LedgerPath(dir))...); err != nil {
		return err
	}
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // a second signal ends it at once

	var listener net.Listener
	if f.listen != "" {
		var err error
		if listener, err = net.Listen("tcp", f.listen); err != nil {
			return fmt.Errorf("--listen %s: %w", f.listen, err)
		}
		defer func() { _ = listener.Close() }()
	}
	m, err := monitor.New(monitor.Options{
		Dir: dir, Lockset: f.collector.Lockset, Report: f.options, MaxMemory: f.maxMemory,
		Publish: f.publish, Announce: f.announce, Warn: func(err error) { say(err.Error()) },
	})
	if err != nil {
		return err
	}
	greeting := "following " + dir
	if _, err := os.Stat(dir); err != nil {
		greeting += ", which does not exist yet"
	}
	if listener != nil {
		go serveMetrics(listener, m.Metrics())
		greeting += fmt.Sprintf("; metrics are at http://%s/metrics", listener.Addr())
	}
	say(greeting)

	found, err := m.Run(ctx)
	if err != nil {
		return err
	}
	if f.target == nil && f.format == report.Text {
		// The races have been shown.
		return cmp.Or[error](found.WriteSummary(os.Stdout, terminal.HasColour(os.Stdout)), exitStatus(found.Status()))
	}
	return f.emitReport(os.Stdout, found)
}

func (f *monitorFlags) hasFile() bool { return f.target != nil && !f.target.IsStream }

// publish keeps an output file up to date. A stream gets one report, at the end.
func (f *monitorFlags) publish(found *report.Report) error {
	if !f.hasFile() {
		return nil
	}
	var text bytes.Buffer
	if err := found.Write(&text, f.format, false); err != nil {
		return err
	}
	return f.target.Write(text.Bytes())
}

// announce keeps off stdout if the report that goes there is a document.
func (f *monitorFlags) announce(found *report.Report, race report.Race) error {
	stream := os.Stderr
	if f.hasFile() || f.target == nil && f.format == report.Text {
		stream = os.Stdout
	}
	return found.WriteRace(stream, race, terminal.HasColour(stream))
}

func serveMetrics(listener net.Listener, metrics http.Handler) {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics)
	server := http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
		say("metrics are no longer served: " + err.Error())
	}
}
