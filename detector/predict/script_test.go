package predict

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"hardrace/internal/trace"
)

// script writes a trace as text: runs such as "1: lock m, write x, unlock m", divided by semicolons.
// The same words in one thread are the same site. Variables are globals, but for those named heap.
type script struct {
	sink  trace.Sink
	sites map[string]*trace.Site
	names map[trace.Location]string
}

const heapBase = 1 << 40

var verbs = map[string]struct {
	kind trace.Kind
	via  string
}{
	"read": {trace.Read, ""}, "write": {trace.Write, ""}, "add": {trace.Update, ""}, "fill": {trace.Write, "memset"},
	"lock": {trace.Lock, "pthread_mutex_lock"}, "trylock": {trace.Lock, "pthread_mutex_trylock"}, "relock": {trace.Lock, "pthread_cond_wait"},
	"rdlock": {trace.ReadLock, "pthread_rwlock_rdlock"}, "unlock": {trace.Unlock, "pthread_mutex_unlock"},
	"wait": {trace.CondWait, "pthread_cond_wait"}, "wake": {trace.CondWake, "pthread_cond_wait"}, "signal": {trace.CondSignal, "pthread_cond_signal"},
	"post": {trace.Release, "sem_post"}, "take": {trace.Acquire, "sem_wait"}, "send": {trace.Release, "write"}, "receive": {trace.Acquire, "read"},
	"arrive": {trace.BarrierArrive, "pthread_barrier_wait"}, "leave": {trace.BarrierLeave, "pthread_barrier_wait"},
	"spawn": {trace.Spawn, "pthread_create"}, "join": {trace.Join, "pthread_join"}, "end": {trace.End, ""},
	"alloc": {trace.Alloc, "malloc"}, "free": {trace.Free, "free"}, "init": {trace.Forget, "pthread_mutex_init"},
	"cas": {trace.AtomicBegin, ""}, "offer": {trace.Offer, ""}, "resume": {trace.Resume, ""},
}

func newScript(sink trace.Sink) *script {
	sink.Module(trace.Module{ID: 1, Path: "/bin/app", Start: 1, End: heapBase})
	return &script{sink, map[string]*trace.Site{}, map[trace.Location]string{}}
}

func (s *script) play(text string) {
	for run := range strings.SplitSeq(text, ";") {
		number, ops, _ := strings.Cut(strings.TrimSpace(run), ":")
		id, _ := strconv.Atoi(number)
		for op := range strings.SplitSeq(ops, ",") {
			s.do(trace.ThreadID(id), strings.TrimSpace(op))
		}
	}
}

func (s *script) do(id trace.ThreadID, op string) {
	words := append(strings.Fields(op), "")
	site, addr := s.site(fmt.Sprintf("%d %s", id, op), words[0]), addressOf(words[1])
	switch {
	case words[0] == "fill":
		s.sink.Accesses(id, []trace.Access{{Addr: addr, Size: 2 * pageSize, Site: site}})
	case site.Kind.IsAccess():
		s.sink.Accesses(id, []trace.Access{{Addr: addr, Size: wordSize, Site: site}})
	default:
		args := map[trace.Kind]uint64{trace.Alloc: 2 * pageSize, trace.CondWake: 1, trace.AtomicBegin: 1, trace.Offer: heapBase}
		s.sink.Event(trace.Event{Addr: addr, Arg: args[site.Kind], Site: site, Thread: id})
	}
}

func addressOf(name string) uint64 {
	if number, err := strconv.Atoi(name); err == nil {
		return uint64(number)
	}
	if offset, ok := strings.CutPrefix(name, "heap"); ok {
		return heapBase + addressOf("0"+offset)
	}
	return uint64(crc32.ChecksumIEEE([]byte(name))) * wordSize
}

func (s *script) site(name, verb string) *trace.Site {
	if s.sites[name] == nil {
		at := trace.Location{Module: 1, Offset: uint64(len(s.sites)+1) * 100}
		site := &trace.Site{Kind: verbs[verb].kind, Via: verbs[verb].via, Serial: uint32(len(s.sites))}
		if site.Via == "" {
			site.Location, site.Size = at, wordSize
		} else {
			site.Caller = &trace.Site{Location: at}
		}
		s.sites[name], s.names[at] = site, name
	}
	return s.sites[name]
}

// sitesOf names a candidate's accesses or waits.
func (s *script) sitesOf(c Candidate) (names []string) {
	if c.Race != nil {
		for _, access := range c.Race.Accesses {
			names = append(names, s.names[locationOf(access.Site)])
		}
	} else {
		for _, wait := range c.Deadlock.Waits {
			names = append(names, s.names[locationOf(wait.Site)])
		}
	}
	slices.Sort(names)
	return names
}

// summary puts a question mark after what is bold.
func (s *script) summary(r Result) string {
	var all []string
	for _, c := range r.Candidates {
		all = append(all, strings.Join(s.sitesOf(c), " & ")+map[bool]string{true: "?"}[c.Bold])
	}
	return strings.Join(all, "; ")
}
