package replay

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"hardrace/internal/witness"
)

var errLongInput = fmt.Errorf("the standard input is over the limit of %d MiB; give the program a file's name instead", witness.MaxInput>>20)

// tap is the standard input of the first run.
type tap struct {
	// file is what the program gets.
	file *os.File
	// finish returns what later runs are to get.
	finish func() (witness.Input, error)
}

// tapInput leaves a file as it is, and puts a pipe between the program and anything else.
func tapInput(source *os.File) (tap, error) {
	info, err := source.Stat()
	null, _ := os.Stat(os.DevNull)
	switch {
	case err != nil || info.IsDir() || os.SameFile(info, null):
		return tap{source, func() (witness.Input, error) { return witness.Input{}, nil }}, nil
	case info.Mode().IsRegular():
		start, _ := source.Seek(0, io.SeekCurrent)
		data, err := io.ReadAll(io.NewSectionReader(source, start, witness.MaxInput+1))
		if errors.Is(err, unix.EBADF) {
			err = nil // open for writing only
		}
		if len(data) > witness.MaxInput {
			err = errLongInput
		}
		return tap{source, func() (witness.Input, error) { return witness.Input{Kind: witness.File, Bytes: data}, nil }}, err
	}
	r := &relay{source: int(source.Fd())}
	if r.out, r.in, err = os.Pipe(); err != nil {
		return tap{}, err
	}
	if r.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return tap{}, errors.Join(err, r.out.Close(), r.in.Close())
	}
	r.copying.Go(r.copy)
	return tap{r.out, r.finish}, nil
}

// relay copies a stream into a pipe, and keeps what has gone in.
type relay struct {
	source, stop int
	in, out      *os.File
	copying      sync.WaitGroup
	saved        []byte
	hasEnded     bool
}

// copy reads only what poll has seen, so that it can always be stopped.
func (r *relay) copy() {
	buffer := make([]byte, 64<<10)
	for {
		fds := []unix.PollFd{{Fd: int32(r.source), Events: unix.POLLIN}, {Fd: int32(r.stop), Events: unix.POLLIN}}
		n, err := unix.Poll(fds, -1)
		if fds[1].Revents != 0 {
			return
		}
		if err == nil {
			n, err = unix.Read(r.source, buffer)
		}
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if r.hasEnded = n <= 0; r.hasEnded {
			_ = r.in.Close()
			return
		}
		n, err = r.in.Write(buffer[:n])
		if len(r.saved) <= witness.MaxInput {
			r.saved = append(r.saved, buffer[:n]...)
		}
		if err != nil {
			return
		}
	}
}

// finish leaves out what the program did not read, unless that is the rest of an input that it began on.
func (r *relay) finish() (witness.Input, error) {
	_, _ = unix.Write(r.stop, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	_ = r.in.Close()
	r.copying.Wait()
	unread, _ := unix.IoctlGetInt(int(r.out.Fd()), unix.TIOCINQ)
	_, _ = r.out.Close(), unix.Close(r.stop)
	if len(r.saved) > witness.MaxInput {
		return witness.Input{}, errLongInput
	}
	if r.hasEnded && (unread < len(r.saved) || unread == 0) {
		return witness.Input{Kind: witness.Pipe, Bytes: r.saved}, nil
	}
	return witness.Input{Kind: witness.OpenPipe, Bytes: r.saved[:max(len(r.saved)-unread, 0)]}, nil
}

// openInput gives a run its saved input. All of it is there from the start wherever
// possible, since a read that waits or comes back short would change the order.
func openInput(input witness.Input) (file *os.File, release func(), err error) {
	if input.Kind == witness.NoInput {
		file, err = os.Open(os.DevNull)
		return file, func() { _ = file.Close() }, err
	}
	if input.Kind == witness.File {
		return memoryFile(input.Bytes)
	}
	out, in, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	release = func() { _, _ = out.Close(), in.Close() }
	const usualRoom = 64 << 10
	_, err = unix.FcntlInt(out.Fd(), unix.F_SETPIPE_SZ, max(len(input.Bytes), usualRoom))
	if err != nil || len(input.Bytes) > largestPipe {
		release()
		return memoryFile(input.Bytes)
	}
	if _, err = in.Write(input.Bytes); err != nil {
		release()
	} else if input.Kind == witness.Pipe {
		_ = in.Close()
	}
	return out, release, err
}

// largestPipe is what Linux lets any user have.
const largestPipe = 1 << 20

func memoryFile(data []byte) (*os.File, func(), error) {
	fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), "input")
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, func() { _ = file.Close() }, nil
}
