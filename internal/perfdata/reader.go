package perfdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// The ways in which a file cannot be read.
var (
	ErrPipeMode   = errors.New("the perf.data was written to a pipe")
	ErrCompressed = errors.New("the perf.data is compressed (perf record -z)")
	ErrDamaged    = errors.New("the perf.data is damaged")
	ErrCutShort   = errors.New("the perf.data is cut short")
)

// Limits far above any recording, so that a damaged header costs little.
const (
	maxEvents = 1 << 12
	maxIDs    = 1 << 22
)

// A Reader goes through a perf.data file's records in the file's order.
type Reader struct {
	Events []Event
	PT     *PTInfo // set once Next has passed the AUXTRACE_INFO record of Intel PT

	file     io.ReaderAt
	byID     map[uint64]*unix.PerfEventAttr
	cpuByID  map[uint64]uint32
	at, end  int64
	cutShort bool

	window   []byte
	windowAt int64
}

// NewReader reads the header and the events of a file of the given size.
func NewReader(file io.ReaderAt, size int64) (*Reader, error) {
	r := &Reader{file: file, end: size, byID: map[uint64]*unix.PerfEventAttr{}, cpuByID: map[uint64]uint32{}}
	header, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	if err := r.readEvents(header); err != nil {
		return nil, err
	}
	if header.Data.Offset > uint64(size) {
		return nil, fmt.Errorf("%w before its first record", ErrCutShort)
	}
	r.at = int64(header.Data.Offset)
	r.cutShort = header.Data.Size == 0 || header.Data.Size > uint64(size-r.at)
	if !r.cutShort {
		r.end = r.at + int64(header.Data.Size)
	}
	return r, nil
}

func (r *Reader) readHeader() (header fileHeader, err error) {
	b, err := r.bytes(0, uint64(min(r.end, fileHeaderSize)))
	if err != nil {
		return header, err
	}
	header = decodePrefix[fileHeader](b)
	switch {
	case !HasMagic(b):
		err = errors.New("the file is not a perf.data")
	case header.Size == pipeHeaderSize:
		err = ErrPipeMode
	case len(b) < fileHeaderSize:
		err = fmt.Errorf("%w within its header", ErrCutShort)
	case header.Features[0]&(1<<featureCompressed) != 0:
		err = ErrCompressed
	}
	return header, err
}

// decodePrefix reads a structure that has grown over the versions of the format. Missing fields are 0.
func decodePrefix[T any](b []byte) (fixedSize T) {
	whole := make([]byte, binary.Size(fixedSize))
	copy(whole, b)
	if _, err := binary.Decode(whole, le, &fixedSize); err != nil {
		panic(err)
	}
	return fixedSize
}

func (r *Reader) readEvents(header fileHeader) error {
	each := header.AttrSize
	if each < unix.PERF_ATTR_SIZE_VER0+sectionSize || each > 1<<12 ||
		header.Attrs.Size < each || header.Attrs.Size/each > maxEvents {
		return fmt.Errorf("%w: it lists no events, or more than %d", ErrDamaged, maxEvents)
	}
	r.Events = make([]Event, header.Attrs.Size/each)
	idsLeft := uint64(min(maxIDs, r.end/8))
	for i := range r.Events {
		b, err := r.bytes(header.Attrs.Offset+uint64(i)*each, each)
		if err != nil {
			return fmt.Errorf("reading its events: %w", err)
		}
		event, ids := &r.Events[i], decodePrefix[section](b[each-sectionSize:])
		event.Attr = decodePrefix[unix.PerfEventAttr](b[:each-sectionSize])
		if ids.Size/8 > idsLeft {
			return fmt.Errorf("%w: it lists too many event ids", ErrDamaged)
		}
		idsLeft -= ids.Size / 8
		if b, err = r.bytes(ids.Offset, ids.Size); err != nil {
			return fmt.Errorf("reading its events: %w", err)
		}
		for ; len(b) >= 8; b = b[8:] {
			event.IDs = append(event.IDs, le.Uint64(b))
			r.byID[le.Uint64(b)] = &event.Attr
		}
	}
	return nil
}

// bytes returns a range of the file, valid until the next call.
func (r *Reader) bytes(offset, size uint64) ([]byte, error) {
	if offset > uint64(r.end) || size > uint64(r.end)-offset {
		return nil, ErrCutShort
	}
	at := int64(offset)
	if at < r.windowAt || at+int64(size) > r.windowAt+int64(len(r.window)) {
		const readAhead = 16 << 10
		length := min(max(int64(size), readAhead), r.end-at)
		if int64(cap(r.window)) < length {
			r.window = make([]byte, length)
		}
		r.window, r.windowAt = r.window[:length], at
		if n, err := r.file.ReadAt(r.window, at); n < len(r.window) {
			r.window = r.window[:0]
			return nil, fmt.Errorf("reading the perf.data at byte %d: %w", at, err)
		}
	}
	return r.window[at-r.windowAt:][:size], nil
}

// Next returns the next record. After the last it returns io.EOF, or
// ErrCutShort if the file was truncated or never finished; AUX data is then
// given as far as it goes. Nothing can be read after an error.
func (r *Reader) Next() (Record, error) {
	if r.at == r.end && !r.cutShort {
		return Record{}, io.EOF
	}
	start := r.at
	b, err := r.bytes(uint64(start), recordHeaderSize)
	if err != nil {
		return Record{}, err
	}
	record, size := Record{Type: le.Uint32(b), Misc: le.Uint16(b[4:]), Sample: SampleID{CPU: None}}, le.Uint16(b[6:])
	if record.Type == RecordCompressed || record.Type == RecordCompressed2 {
		return Record{}, ErrCompressed
	}
	if b, err = r.bytes(uint64(start), uint64(size)); err != nil {
		return Record{}, err
	}
	r.at += int64(size)
	if size < recordHeaderSize || !r.decode(&record, b[recordHeaderSize:]) {
		return Record{}, fmt.Errorf("%w at byte %d", ErrDamaged, start)
	}
	return record, nil
}

func (r *Reader) decode(record *Record, body []byte) (whole bool) {
	f := fields{rest: body}
	switch {
	case record.Type == unix.PERF_RECORD_SAMPLE:
		whole = record.decodeSample(body, r.attrOf(body), r.at)
		if cpu, known := r.cpuByID[record.Sample.ID]; known && record.Sample.CPU == None {
			record.Sample.CPU = cpu
		}
		return whole
	case record.Type < firstUserRecord:
		return record.decodeSideband(body, r.attrOf(body[max(len(body)-8, 0):]))
	case record.Type == RecordIDIndex:
		for entries := f.word(); entries > 0 && !f.short; entries-- {
			id, _, cpu, _ := f.word(), f.word(), f.word(), f.word()
			r.cpuByID[id] = uint32(cpu)
		}
	case record.Type == RecordAuxTraceInfo:
		if kind, _ := f.pair(); kind == auxTraceIntelPT {
			r.PT = new(decodePrefix[PTInfo](f.rest))
		}
	case record.Type == RecordAuxTrace:
		size, trace := f.word(), &record.Trace
		trace.Offset, trace.Reference = f.word(), f.word()
		trace.Index, trace.TID = f.pair()
		trace.CPU, _ = f.pair()
		if left := uint64(r.end - r.at); size > left {
			size, r.cutShort = left, true
		}
		record.Data = Extent{r.at, int64(size)}
		r.at += int64(size)
	}
	return !f.short
}

// attrOf finds a record's event from where its identifier would be. perf asks
// for identifiers whenever the events' layouts differ, and gives the records
// that it makes up itself the first event's layout.
func (r *Reader) attrOf(identifier []byte) *unix.PerfEventAttr {
	first := &r.Events[0].Attr
	if first.Sample_type&unix.PERF_SAMPLE_IDENTIFIER != 0 && len(identifier) >= 8 {
		if attr := r.byID[le.Uint64(identifier)]; attr != nil {
			return attr
		}
	}
	return first
}
