package pt

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

const benchWrites = 1 << 21

// busyStream has a write every 5 to 50 ns, each with a FUP and a CYC, among MTCs and PSBs.
func busyStream(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	e := &encoder{config: plainTrace | withCYC}
	for i, time := 0, uint64(1000); i < benchWrites; i++ {
		if i%1024 == 0 {
			e.sync(time)
		}
		time += 5 + random.Uint64N(46)
		ip := 0x5555_5555_0000 + random.Uint64N(1<<16)
		if random.IntN(16) == 0 {
			ip += 1 << 20
		}
		e.write(time, random.Uint64(), ip)
	}
	return e.bytes
}

type counter struct {
	transcript
	writes int
}

func (c *counter) Writes(_ Task, batch []Write) { c.writes += len(batch) }

func cpuNanoseconds(b *testing.B) float64 {
	var now unix.Timespec
	must(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
	return float64(now.Nano())
}

// reportRate goes by CPU time, so that the rate is per core however many are used.
func reportRate(b *testing.B, writes int, nanoseconds float64) {
	b.ReportMetric(float64(writes)*float64(b.N)/nanoseconds*1e3, "MPTW/s")
}

// BenchmarkPackets covers the packet loop, with time and attribution.
func BenchmarkPackets(b *testing.B) {
	stream := busyStream(0)
	r := scanned(b, alone(b, plainTrace|withCYC, testInfo, nil))
	must(b, r.configure())
	r.schedule()
	start := cpuNanoseconds(b)
	for b.Loop() {
		s, writes := newStream(r, r.buffers[0]), 0
		var spare chunk
		for at := 0; at < len(stream); writes += len(spare.writes) {
			at += s.decode(stream[at:min(at+blockSize, len(stream))])
			spare = s.out.take(spare)
		}
		if writes += s.out.openWrites(); writes != benchWrites {
			b.Fatalf("%d writes", writes)
		}
	}
	reportRate(b, benchWrites, cpuNanoseconds(b)-start)
}

// BenchmarkRead covers everything. With several CPUs, their writes interleave almost one by one.
func BenchmarkRead(b *testing.B) {
	for _, cpus := range []int{1, 4} {
		b.Run(fmt.Sprintf("cpus=%d", cpus), func(b *testing.B) {
			r := newRecorder(b, plainTrace|withCYC, testInfo)
			for cpu := range uint32(cpus) {
				r.switchIn(cpu, 1, Task{100, 100 + cpu})
				r.aux(cpu, busyStream(uint64(cpu)))
			}
			file, start := r.finish(), cpuNanoseconds(b)
			for b.Loop() {
				sink := &counter{transcript: transcript{t: b}}
				must(b, Read(bytes.NewReader(file), int64(len(file)), sink))
				if sink.writes != cpus*benchWrites {
					b.Fatalf("%d writes", sink.writes)
				}
			}
			reportRate(b, cpus*benchWrites, cpuNanoseconds(b)-start)
		})
	}
}

// BenchmarkLibipt runs on the same stream. Its packet decoder only splits the
// stream; its query decoder gives IPs and times, as BenchmarkPackets does.
func BenchmarkLibipt(b *testing.B) {
	oracle, stream := buildLibipt(b), busyStream(0)
	for _, layer := range []string{"packets", "writes"} {
		b.Run(layer, func(b *testing.B) {
			var total float64
			for b.Loop() {
				var writes, nanoseconds float64
				_, err := fmt.Sscan(oracle.run(b, "time-"+layer, stream, testInfo), &writes, &nanoseconds)
				if must(b, err); writes != benchWrites {
					b.Fatalf("%v writes", writes)
				}
				total += nanoseconds
			}
			reportRate(b, benchWrites, total)
		})
	}
}
