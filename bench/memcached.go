package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	connections  = 4
	batches      = 1000 // from each connection at scale 1
	batchLength  = 16   // keys that are set and then read in one batch
	keysEach     = 4096
	pollInterval = time.Millisecond
)

// memcachedLoad is the client of a memcached that says in portFile where it listens.
type memcachedLoad struct {
	portFile string
	batches  int
}

func (l memcachedLoad) run(ctx context.Context, server *os.Process, output io.Writer) (throughput float64, err error) {
	address, err := l.awaitAddress(ctx)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	var clients errgroup.Group
	for id := range connections {
		clients.Go(func() error { return l.converse(address, id) })
	}
	if err := clients.Wait(); err != nil {
		return 0, fmt.Errorf("talk to memcached: %w", err)
	}
	values := connections * l.batches * batchLength
	throughput = float64(2*values) / time.Since(start).Seconds() // a set and a get for each
	if _, err := fmt.Fprintln(output, values, "values came back as they were set"); err != nil {
		return 0, err
	}
	if err := server.Signal(syscall.SIGTERM); err != nil {
		return 0, err
	}
	// It notices the signal only at its next event, which might be a second away.
	for ctx.Err() == nil {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			break
		}
		_ = connection.Close()
		time.Sleep(5 * pollInterval)
	}
	return throughput, nil
}

func (l memcachedLoad) awaitAddress(ctx context.Context) (string, error) {
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		text, _ := os.ReadFile(l.portFile) // it appears whole, by a rename
		if port, ok := strings.CutPrefix(string(text), "TCP INET: "); ok {
			return net.JoinHostPort("127.0.0.1", strings.TrimSpace(port)), os.Remove(l.portFile)
		}
	}
	return "", errors.New("memcached ended before it listened")
}

// converse sets keys of its own and reads them back, and checks every reply.
func (l memcachedLoad) converse(address string, id int) error {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	replies := bufio.NewReader(connection)
	var request, want []byte
	for batch := range l.batches {
		request, want = request[:0], want[:0]
		for i := range batchLength {
			serial := batch*batchLength + i
			key, value := fmt.Sprintf("%d:%d", id, serial%keysEach), fmt.Sprintf("%0*d", 20+serial%200, serial)
			request = fmt.Appendf(request, "set %s 0 0 %d noreply\r\n%s\r\nget %[1]s\r\n", key, len(value), value)
			want = fmt.Appendf(want, "VALUE %s 0 %d\r\n%s\r\nEND\r\n", key, len(value), value)
		}
		if _, err := connection.Write(request); err != nil {
			return err
		}
		for line := range bytes.Lines(want) {
			got, err := replies.ReadSlice('\n')
			if err != nil {
				return err
			}
			if !bytes.Equal(got, line) {
				return fmt.Errorf("got %q for %q", got, line)
			}
		}
	}
	return nil
}
