package decoder

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hardrace/internal/trace"
)

func read(t *testing.T, file []byte) runs {
	t.Helper()
	var got runs
	if err := readArena(bytes.NewReader(file), got.open); err != nil {
		t.Fatal(err)
	}
	return got
}

func recorded(seed uint64, records int) *recorder {
	r := newRecorder(newArenaWriter(uint32(20+records/10), 64), seed, 1, 4321)
	r.record(records)
	return r
}

func (r *run) wantLoss(t *testing.T, reason string) {
	t.Helper()
	if losses := r.outcome.Losses; len(losses) != 1 || !strings.Contains(losses[0].Reason, reason) {
		t.Fatalf("losses are %+v, want one about %q", losses, reason)
	}
}

func TestRoundTrip(t *testing.T) {
	for seed := range uint64(40) {
		arena := newArenaWriter(100, []int{48, chunkWords}[seed%2])
		parent, child := newRecorder(arena, seed, 1, 70), newRecorder(arena, seed+100, 2, 71)
		for range 4 {
			parent.record(100)
			child.record(30)
		}
		got := read(t, arena.file())
		if len(got) != 2 || got[0].outcome.PID != 70 || got[1].outcome.PID != 71 {
			t.Fatalf("seed %d: got %d processes", seed, len(got))
		}
		got[0].wantWhole(t, parent.want)
		got[1].wantWhole(t, child.want)
	}
}

func TestModules(t *testing.T) {
	r := recorded(0, 0)
	want := []trace.Module{
		{ID: 1, Path: "/bin/app", Base: 1 << 40, Start: 1<<40 + 1, End: 1 << 41, Manifest: &trace.Manifest{BuildID: "ab", Functions: 3}},
		{ID: 2, Path: "libc.so.6"},
	}
	r.writers[0].module(want[0], `{"build_id":"ab","functions":3}`)
	r.writers[0].module(want[1], "")
	if got := read(t, r.file())[0].modules; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestSizeWords(t *testing.T) {
	for _, c := range []struct {
		stride, count, unit, wantSize, wantStride uint64
		valid                                     bool
	}{
		{0, 100, 4, 100, 0, true},
		{0, maxAccessSize + 1, 4, 0, 0, false},
		{24, 3, 8, 56, 24, true},
		{24, 1, 8, 8, 0, true},
		{8, 3, 8, 24, 0, true},
		{1, 3, 8, 10, 0, true},
		{1<<24 - 1, maxStridedCount, 1, (1<<24-1)*(maxStridedCount-1) + 1, 1<<24 - 1, true},
		{24, 0, 8, 0, 0, false},
		{24, maxStridedCount + 1, 8, 0, 0, false},
		{24, 3, 0, 0, 0, false},
	} {
		size, stride, valid := splitSize(c.stride<<strideShift|c.count, c.unit)
		if valid != c.valid || valid && (size != c.wantSize || stride != c.wantStride) {
			t.Errorf("%+v: got size %d, stride %d, valid %t", c, size, stride, valid)
		}
	}
}

func TestTicketsWrap(t *testing.T) {
	r := recorded(0, 0)
	for i := range r.tickets {
		r.tickets[i].Store(1<<32 - 10)
	}
	r.record(180)
	arena := &fileArena{file: bytes.NewReader(r.file()), header: *r.header()}
	chains, err := arena.index()
	if err != nil {
		t.Fatal(err)
	}
	var got runs
	p := (&workspace{store: arena, open: got.open}).newProcess(0)
	for i := range p.stripes {
		p.stripes[i].next = 1<<32 - 10
	}
	for _, c := range chains[1] {
		p.addStream(c.start, c.first)
	}
	p.drain()
	p.finish()
	got[0].wantWhole(t, r.want)
}

func TestPlainReleaseComesBeforeTheNextLockedInstruction(t *testing.T) {
	r := recorded(0, 0)
	r.writers, r.tenants = append(r.writers, r.newStream()), append(r.tenants, 1)
	r.event(1, begin, 1, 0)
	exchanged := &trace.Site{Kind: trace.AtomicEnd}
	r.event(0, exchanged, 64, 0)
	r.access(0, trace.Access{Addr: 64, Size: 16, Site: storing})
	r.event(1, exchanged, 64, 0)
	r.event(1, malloc, 128, 0)
	if got := read(t, r.file())[0]; !slices.Equal(got.allocatedBefore[0], []int{0}) || got.length() != r.want.length() {
		t.Error("the store came late")
	}
}

// kinds is all that was delivered at one address, in order.
type kinds struct {
	*run
	addr uint64
	seen []trace.Kind
}

func (k *kinds) Accesses(_ trace.ThreadID, batch []trace.Access) {
	for _, a := range batch {
		k.Event(trace.Event{Addr: a.Addr, Site: a.Site})
	}
}

func (k *kinds) Event(e trace.Event) {
	if e.Addr == k.addr {
		k.seen = append(k.seen, e.Site.Kind)
	}
}

// The last owner of a shared_ptr sees another's decrement, and then clears the counts with a plain store.
func TestLockedArithmeticReleasesBeforeAndAcquiresAfterAPlainStore(t *testing.T) {
	r := recorded(0, 0)
	r.writers, r.tenants = append(r.writers, r.newStream()), append(r.tenants, 1)
	r.event(1, begin, 1, 0)
	added := &trace.Site{Kind: trace.AtomicBegin}
	r.event(0, added, 64, 1)
	r.access(0, trace.Access{Addr: 64, Size: 16, Site: storing})
	r.event(1, added, 64, 1)
	got := &kinds{run: newRun(), addr: 64}
	if err := readArena(bytes.NewReader(r.file()), func() Consumer { return got }); err != nil {
		t.Fatal(err)
	}
	if want := []trace.Kind{trace.AtomicBegin, trace.AtomicBegin, trace.Write, trace.AtomicEnd}; !slices.Equal(got.seen, want) {
		t.Errorf("got kinds %v, want %v", got.seen, want)
	}
}

func TestWriterKilledHoldingATicketLosesNothing(t *testing.T) {
	r := recorded(1, 1000)
	r.tickets[0].Add(1)
	r.tickets[stripeCount-1].Add(2)
	r.record(100)
	r.want.allocatedBefore = nil // streams that wait at a hole come late
	read(t, r.file())[0].wantWhole(t, r.want)
}

func TestHoleIsSkippedAfterAnotherStreamHasBeenReadToItsEnd(t *testing.T) {
	r := recorded(0, 0)
	r.writers, r.tenants = append(r.writers, r.newStream()), append(r.tenants, 1)
	r.event(1, begin, 1, 0)
	r.access(1, trace.Access{Addr: 64, Size: 16, Site: storing})
	for i := range r.tickets {
		r.tickets[i].Add(1)
	}
	r.event(0, malloc, 128, 0)
	r.want.allocatedBefore = nil
	read(t, r.file())[0].wantWhole(t, r.want)
}

func TestNothingIsDeliveredPastAStop(t *testing.T) {
	r := recorded(1, 1000)
	r.tickets[0].Add(1)
	before := len(r.want.byObject[1<<46+2])
	r.record(100)
	r.header().stopped = stopCap
	got := read(t, r.file())[0]
	got.wantLoss(t, "HARDRACE_MAX_SIZE")
	got.wantPrefixOf(t, r.want)
	if after := len(got.byObject[1<<46+2]); after != before || before == len(r.want.byObject[1<<46+2]) {
		t.Errorf("got %d events of a stripe that had %d before the lost one", after, before)
	}
}

func TestLoopCutShortIsALoss(t *testing.T) {
	for _, c := range []struct {
		worker, main ending
		lost         bool
	}{
		{ending{inLoop: 1}, ending{}, true},
		{ending{inLoop: 1}, ending{hasExited: 1}, false},
		{ending{loopsLeft: 1}, ending{hasExited: 1}, true},
	} {
		r := recorded(5, 200)
		r.chunk(1).ending.loopsLeft = 1 // only a stream's last chunk counts
		r.writers[0].current.ending, r.writers[1].current.ending = c.main, c.worker
		if got := read(t, r.file())[0]; c.lost {
			got.wantLoss(t, "loop")
		} else {
			got.wantWhole(t, r.want)
		}
	}
}

func TestTruncationIsALoss(t *testing.T) {
	r := recorded(2, 300)
	for range 150 {
		size := 8 + r.IntN(len(r.file())-8)
		if r.IntN(2) == 0 { // among a chunk's records
			size = int(chunkOffset(1+r.Uint32N(r.header().chunks))) + r.IntN(500)
		}
		got := read(t, r.file()[:size])[0]
		got.wantLoss(t, "truncated")
		got.wantPrefixOf(t, r.want)
	}
}

func TestDamagedChunkIsALoss(t *testing.T) {
	r := recorded(3, 200)
	for name, damage := range map[string]func(*chunk){
		"blank":         func(c *chunk) { *c = chunk{} },
		"loop":          func(c *chunk) { c.next = 1 },
		"far link":      func(c *chunk) { c.next = 1 << 30 },
		"cut link":      func(c *chunk) { c.next = 0 },
		"long commit":   func(c *chunk) { c.commit = chunkSize },
		"zeros":         func(c *chunk) { clear(c.words[:]) },
		"unknown point": func(c *chunk) { c.words[0] = pointMask },
		"long note":     func(c *chunk) { c.words[0] = 1<<63 | noteDefine<<addressShift },
	} {
		t.Run(name, func(t *testing.T) {
			for number := uint32(1); number <= r.header().chunks; number++ {
				c := r.chunk(number)
				if c.next == 0 || r.chunk(c.next).commit == 0 {
					continue // as a killed writer may leave it
				}
				whole := *c
				damage(c)
				got := read(t, r.file())[0]
				*c = whole
				got.wantLoss(t, "damaged")
				got.wantPrefixOf(t, r.want)
			}
		})
	}
}

func TestFolders(t *testing.T) {
	root := t.TempDir()
	put := func(path string, data []byte) string {
		path = filepath.Join(root, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	r := recorded(4, 50)
	file := put("traces/app-4321/trace", r.file())
	put("traces/.usage", nil)
	put("traces/blank-5000.2/trace", nil)
	put("traces/empty-6000/.hidden", nil)
	put("traces/notes-1/todo", nil)

	for path, count := range map[string]int{file: 1, filepath.Dir(file): 1, filepath.Join(root, "traces"): 3} {
		var got runs
		if err := ReadPath(path, got.open); err != nil || len(got) != count {
			t.Fatalf("%s: %d processes, error %v", path, len(got), err)
		}
		got[0].wantWhole(t, r.want)
		for i, lost := range got[1:] {
			if lost.wantLoss(t, "could record nothing"); lost.outcome.PID != 5000+1000*i {
				t.Errorf("lost process %d", lost.outcome.PID)
			}
		}
	}

	pipe := filepath.Join(root, "pipe")
	if err := unix.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	r.header().version = ringVersion + 1
	for path, want := range map[string]error{
		put("newer", r.file()):                ErrVersion,
		put("text", []byte("hello, world\n")): ErrNotTrace,
		put("empty", nil):                     ErrNotTrace,
		pipe:                                  ErrNotTrace,
		filepath.Join(root, "traces/notes-1"): ErrNoTraces,
		filepath.Join(root, "missing"):        os.ErrNotExist,
	} {
		if err := ReadPath(path, new(runs).open); !errors.Is(err, want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}

type discarder struct{}

func (discarder) Accesses(trace.ThreadID, []trace.Access) {}
func (discarder) Event(trace.Event)                       {}
func (discarder) Module(trace.Module)                     {}
func (discarder) Finish(Outcome)                          {}

func BenchmarkRead(b *testing.B) {
	for name, eventEvery := range map[string]int{"accesses": 10000, "locks": 3} {
		b.Run(name, func(b *testing.B) {
			const records = 1 << 20
			p := &processWriter{arenaWriter: newArenaWriter(300, chunkWords), number: 1}
			streams := []*streamWriter{p.newStream(), p.newStream()}
			random := rand.New(rand.NewPCG(1, 1))
			for i := range records {
				if s := streams[i%2]; i/2%eventEvery == 0 {
					s.event(trace.Event{Site: lock}, random.Uint64N(256))
				} else {
					s.access(trace.Access{Addr: uint64(i), Size: 4, Site: loading})
				}
			}
			for b.Loop() {
				if err := readArena(bytes.NewReader(p.file()), func() Consumer { return discarder{} }); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}
