package collect

import (
	"context"
	"fmt"
	"io"
	"os/signal"

	"golang.org/x/sys/unix"

	"hardrace/internal/terminal"
)

// Serve is the life of a collector process. It answers the waiting program with
// one line, "ok" or the reason why not, and then collects.
func Serve(open func() (Source, error), to Destination, answer io.WriteCloser) error {
	signal.Ignore(unix.SIGHUP, unix.SIGPIPE)
	// The signals stay caught afterwards: an emulator has to outlive its tasks.
	ctx, _ := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM)
	var collector *Collector
	source, err := open()
	if err == nil {
		collector, err = New(source, to)
	}
	line := "ok"
	if err != nil {
		line = terminal.Escape(err.Error())
	}
	_, _ = fmt.Fprintln(answer, line)
	_ = answer.Close()
	if err != nil {
		return &RefusalError{err}
	}
	return collector.Run(ctx)
}

// A RefusalError says why collecting never began.
type RefusalError struct{ error }
