package perfdata

import (
	"encoding/binary"
	"io"
)

// A Writer appends to a perf.data file without buffering. Until Finish, the
// header gives no size for the data, and a reader takes whatever is there as a
// recording cut short. After a failed write every call returns that error.
type Writer struct {
	file   io.WriterAt
	header fileHeader
	size   int64
	err    error
}

// NewWriter starts an Intel PT recording in an empty file. Each event must
// have SampleType, sample_id_all and at least one id.
func NewWriter(file io.WriterAt, events []Event, info PTInfo) (*Writer, error) {
	var ids, attrs []byte
	for _, event := range events {
		event.Attr.Size = writtenAttrSize
		attrs = append(attrs, encode(event.Attr)[:writtenAttrSize]...)
		attrs = appendWords(attrs, uint64(fileHeaderSize+len(ids)), uint64(8*len(event.IDs)))
		ids = appendWords(ids, event.IDs...)
	}
	w := &Writer{file: file, header: fileHeader{
		Magic:    [8]byte([]byte(magic)),
		Size:     fileHeaderSize,
		AttrSize: writtenAttrSize + sectionSize,
		Attrs:    section{uint64(fileHeaderSize + len(ids)), uint64(len(attrs))},
		Data:     section{Offset: uint64(fileHeaderSize + len(ids) + len(attrs))},
	}}
	b := append(append(encode(w.header), ids...), attrs...)
	b = appendHeader(b, RecordAuxTraceInfo, 0, uint16(recordHeaderSize+8+binary.Size(info)))
	b = append(appendWords(b, auxTraceIntelPT), encode(info)...)
	return w, w.write(b)
}

func encode[T any](fixedSize T) []byte {
	b, err := binary.Append(nil, le, fixedSize)
	if err != nil {
		panic(err)
	}
	return b
}

// Size is the length of the file so far.
func (w *Writer) Size() int64 { return w.size }

// Records appends whole kernel records, given in one piece or in the two of a ring that wrapped.
func (w *Writer) Records(pieces ...[]byte) error { return w.write(pieces...) }

// Aux appends the next bytes of an AUX buffer, again in any number of pieces.
// They are padded to a multiple of 8. A packet may straddle two calls, as the
// next Offset tells the padding, but perf's own decoder then loses it.
func (w *Writer) Aux(trace AuxTrace, pieces ...[]byte) error {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if size == 0 {
		return w.err
	}
	padding := make([]byte, -size&7)
	b := appendHeader(nil, RecordAuxTrace, 0, auxTraceSize)
	b = appendWords(b, uint64(size+len(padding)), trace.Offset, trace.Reference)
	b = appendPair(appendPair(b, trace.Index, trace.TID), trace.CPU, 0)
	return w.write(append(append([][]byte{b}, pieces...), padding)...)
}

// EndRound says that every ring has been drained once more, which lets perf sort what came before.
func (w *Writer) EndRound() error {
	return w.write(appendHeader(nil, RecordFinishedRound, 0, recordHeaderSize))
}

// Finish marks the file complete. It does not close it.
func (w *Writer) Finish() error {
	if w.err == nil {
		w.header.Data.Size = uint64(w.size) - w.header.Data.Offset
		_, w.err = w.file.WriteAt(encode(w.header), 0)
	}
	return w.err
}

func (w *Writer) write(pieces ...[]byte) error {
	for _, piece := range pieces {
		if w.err == nil && len(piece) > 0 {
			var n int
			n, w.err = w.file.WriteAt(piece, w.size)
			w.size += int64(n)
		}
	}
	return w.err
}
