package elffile

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Open reads and validates the file at path.
func Open(path string) (*File, error) {
	f := &File{Path: path}
	if err := f.read(); err != nil {
		return nil, err
	}
	return Parse(path, f.Data)
}

// Parse validates data, which the File keeps. The path only labels it.
func Parse(path string, data []byte) (*File, error) {
	f := &File{Path: path, Data: data}
	err := f.take(f.readHeader, f.checkHeaderTables, f.readHeaderTables, f.checkKind, f.checkSections,
		f.readSegments, f.readDynamic, f.readSymbols, f.checkLinkage, f.readRelocs)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// ReadSection returns one section of a file, which may be an instrumented one.
// It returns nothing if there is no such section.
func ReadSection(path, name string) (contents []byte, err error) {
	f := &File{Path: path}
	err = f.take(f.read, f.checkHeaderTables, f.readHeaderTables, func() (err error) {
		if section := f.ELF.Section(name); section != nil && section.Flags&elf.SHF_COMPRESSED == 0 {
			contents, err = section.Data()
		}
		return err
	})
	return contents, err
}

// take runs steps, each of which relies on those before it.
func (f *File) take(steps ...func() error) (err error) {
	defer func() {
		// debug/elf documents that it may panic on malformed input.
		if r := recover(); r != nil {
			err = f.damaged("%v", r)
		}
	}()
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) read() error {
	// Look first, since merely opening a device can have effects.
	if err := f.checkStat(os.Stat(f.Path)); err != nil {
		return err
	}
	// O_NONBLOCK, in case a FIFO has taken the file's place since.
	file, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return f.systemError(err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err := f.checkStat(info, err); err != nil {
		return err
	}
	// A large file of another kind is refused on its header alone.
	for _, size := range []int64{min(info.Size(), HeaderSize), info.Size()} {
		f.Data = make([]byte, size)
		n, err := file.ReadAt(f.Data, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return f.systemError(err)
		}
		f.Data = f.Data[:n]
		if err := f.readHeader(); err != nil {
			return err
		}
		if info.Size() > MaxSize {
			return f.refuse(ErrTooLarge, "over 2 GB")
		}
	}
	return nil
}

func (f *File) checkStat(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return f.systemError(err)
	case info.IsDir():
		return f.refuse(ErrNotRegular, "a directory")
	case !info.Mode().IsRegular():
		return f.refuse(ErrNotRegular, "a pipe, socket or device")
	}
	return nil
}

func (f *File) systemError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return f.refuse(ErrMissing, "")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return f.refuse(ErrUnreadable, err.Error())
}

func (f *File) readHeaderTables() (err error) {
	if f.ELF, err = elf.NewFile(bytes.NewReader(f.Data)); err != nil {
		return f.damaged("%v", err)
	}
	return nil
}
