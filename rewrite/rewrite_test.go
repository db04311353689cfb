package rewrite

import (
	"bytes"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hardrace/internal/elffile"
	"hardrace/internal/symbols/symbolstest"
	"hardrace/runtime/inject"
	"hardrace/vsa"
)

var seeds = flag.Uint64("seeds", 3, "programs to generate")

func build(t testing.TB, assembly string, flags ...string) *elffile.File {
	t.Helper()
	source := filepath.Join(t.TempDir(), "functions.s")
	if err := os.WriteFile(source, []byte(assembly), 0o600); err != nil {
		t.Fatal(err)
	}
	built := symbolstest.Compile(t, "gcc", append(flags, "-O1", "-pthread", "testdata/driver.c", source)...)
	file, err := elffile.Open(built.Path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func mustRewrite(t *testing.T, file *elffile.File, options Options) *Result {
	t.Helper()
	result, err := Module(file, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func outputOf(t *testing.T, result *Result) string {
	t.Helper()
	t.Setenv("HARDRACE_DIR", t.TempDir())
	path := filepath.Join(t.TempDir(), "app.traced")
	if err := os.WriteFile(path, result.Data, 0o700); err != nil {
		t.Fatal(err)
	}
	return symbolstest.Run(t, path)
}

// The original is the plain twin of its copy.
func TestCopiesComputeWhatOriginalsDo(t *testing.T) {
	for seed := range *seeds {
		file := build(t, generate(seed, 200), [][]string{{"-pie"}, {"-no-pie"}, {"-s"}}[seed%3]...)
		want := strings.Split(symbolstest.Run(t, file.Path), "\n")
		for _, options := range []Options{{}, {Options: vsa.Options{NoPrune: true}}, {Budget: 20 * percent}} {
			result := mustRewrite(t, file, options)
			if len(result.Untraced) > 0 || result.Probes < 1000 {
				t.Fatalf("seed %d: %d probes, and untraced: %v", seed, result.Probes, result.Untraced)
			}
			for i, got := range strings.Split(outputOf(t, result), "\n") {
				if got != want[i] {
					t.Fatalf("seed %d, %+v: got %q, want %q", seed, options, got, want[i])
				}
			}
		}
	}
}

func TestEqualArgumentsGiveEqualBytes(t *testing.T) {
	for _, linking := range []string{"-pie", "-static"} {
		file := build(t, generate(1, 20), linking)
		if !bytes.Equal(mustRewrite(t, file, Options{}).Data, mustRewrite(t, file, Options{}).Data) {
			t.Errorf("%s: two rewrites differ", linking)
		}
	}
}

const tableAndStack = `
	.data; .globl functions; functions: .quad odd, 0
	.section .note.GNU-stack, "", @progbits
`

func TestShortFunctionIsReachedThroughANeighbour(t *testing.T) {
	file := build(t, `.text
		.p2align 4; roomy: .cfi_startproc; movq $1, 8(%rdi); movq $2, 16(%rdi); ret; .cfi_endproc
		odd: .cfi_startproc; incl (%rdi); ret; .cfi_endproc
		next: .cfi_startproc; jmp roomy; .cfi_endproc`+tableAndStack)
	result := mustRewrite(t, file, Options{})
	if len(result.Untraced) > 0 {
		t.Errorf("untraced: %v", result.Untraced)
	}
	if got, want := outputOf(t, result), symbolstest.Run(t, file.Path); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnmovableFunctionRunsAndIsCounted(t *testing.T) {
	file := build(t, `.text; .type odd, @function
		odd: .cfi_startproc; call 1f; 1: pop %rax; movzbl (%rax), %eax; mov %rax, (%rdi); ret; .cfi_endproc`+tableAndStack)
	result := mustRewrite(t, file, Options{})
	if len(result.Untraced) != 1 || result.Untraced[0].Name != "odd" || result.Manifest.UntracedFunctions != 1 {
		t.Errorf("untraced: %v, manifest: %+v", result.Untraced, result.Manifest)
	}
	if got, want := outputOf(t, result), symbolstest.Run(t, file.Path); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgramThatSetsGSIsRefused(t *testing.T) {
	file := build(t, ".text; odd: .cfi_startproc; wrgsbase %rdi; ret; .cfi_endproc"+tableAndStack)
	if _, err := Module(file, Options{}); !errors.Is(err, ErrUsesGS) {
		t.Errorf("got %v", err)
	}
}

func TestWindowsHaveExactlyTheBytesOfTheirMembers(t *testing.T) {
	type byteTouch struct {
		offset int64
		writes int
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var members []member
		want := map[byteTouch]bool{}
		for range 1 + random.IntN(8) {
			m := member{touch{size: []int{1, 2, 4, 8, 10, 16}[random.IntN(6)], kind: read + touchKind(random.IntN(3))}, random.Int64N(100) - 50}
			members = append(members, m)
			for i := range int64(m.size) {
				want[byteTouch{m.offset + i, m.writes()}] = true
			}
		}
		got, count := map[byteTouch]bool{}, 0
		for _, w := range windowsOf(members) {
			count += len(w.members)
			for writes, bits := range w.bytes {
				for i := range int64(64) {
					if int64(bits)>>i&1 != 0 {
						got[byteTouch{w.start + i, writes}] = true
					}
				}
			}
		}
		if count != len(members) || !maps.Equal(got, want) {
			t.Fatalf("%v: windows have %d members and bytes %v", members, count, got)
		}
	}
}

// FuzzModule damages a program anywhere, which may be refused but must not panic.
func FuzzModule(f *testing.F) {
	original := build(f, generate(1, 4)).Data
	for seed := range uint64(150) {
		f.Add(seed, uint8(seed%40))
	}
	f.Fuzz(func(_ *testing.T, seed uint64, changes uint8) {
		data, random := slices.Clone(original), rand.New(rand.NewPCG(seed, 0))
		for range changes {
			// Most of a small file is padding.
			at := random.IntN(len(data))
			for tries := 0; data[at] == 0 && tries < 20; tries++ {
				at = random.IntN(len(data))
			}
			data[at] = byte(random.Uint32())
		}
		if file, err := elffile.Parse("damaged", data); err == nil {
			_, _ = Module(file, Options{})
		}
	})
}

func TestRuntimeHasEverySlotThatAPlanMayUse(t *testing.T) {
	if slots := inject.Load().Layout.LoopSlots; slots < vsa.Slots {
		t.Errorf("the runtime has %d slots, and a plan may use %d", slots, vsa.Slots)
	}
}
