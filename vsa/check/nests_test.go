package check

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"hardrace/internal/elffile"
	"hardrace/internal/program"
	"hardrace/vsa"
)

// nests touch p in rows of W accesses that are S apart, in H rows that are P apart.
// Some only look regular.
var nests = []string{
	"for (long y = 0; y < H; y++) for (long x = 0; x < W; x++) $p[y * P + x];",
	"for (int y = 0; y < H; y++) for (int x = 0; x < W; x++) $p[y * P + x];",
	"for (long y = 0; y < H; y++) for (long x = 0; x < W; x++) $p[y * P + x * S];",
	"for (long y = 0; y < H; y++) for (long x = W; x-- > 0;) $p[y * P + 3 * x];",
	"for (long y = 0; y < H; y++) for (long x = 0; x < W; x++) $p[x * 8 + y];",
	"for (long y = 0; y < H; y++) for (long x = 0; x < 3; x++) $p[y * P + x];",
	"for (long y = 0; y < H; y++) for (long x = 0; x < W; x++) { $p[y * P + 2 * x]; $p[y * P + 2 * x + 1]; $p[x * S]; }",
	"for (long y = 0; y < H; y++) for (long x = 0; x < W; x++) { $p[y * 2 * W + x]; $p[y * 2 * W + W + x]; }",
	"for (long y = 0; y < H; y++) if (y % 5 != 3) for (long x = 0; x < W; x++) $p[y * P + x];",
	"for (long y = 0; y < H; y++) { for (long x = 0; x < W; x++) $p[y * P + x]; if (y * y > W) break; $p[-y]; }",
	"for (long y = 0; y < H; y++) { for (long x = 0; x < W; x++) $p[y * P + x]; for (long x = 0; x < W; x++) $p[y - x * S]; }",
	"for (long z = 0; z < 5; z++) for (long y = 0; y < H; y++) { $p[y * S - z]; for (long x = 0; x < W; x++) $p[z * 50 + y * P + x]; }",
	"for (long y = 0; y < H; y++) for (long x = y; x < W; x++) $p[y * P + x];",
}

// nestDriver runs each nest on many shapes, several between one release and the next,
// so that they meet each other's marks.
const nestDriver = `
static _Alignas(64) char memory[1 << 22];
static unsigned state = SEED;
APART static long choose(long limit) { state = state * 1664525 + 1013904223; return (state >> 8) % limit; }
static void *idle(void *unused) { return unused; }
int main(void) {
	pthread_t thread; pthread_create(&thread, NULL, idle, NULL); pthread_join(thread, NULL);
	for (int round = 0; round < 300; round++) {
		void (*nest)(void *, long, long, long, long) = all[choose(sizeof all / sizeof *all)];
		long w = choose(20) ? choose(4) ? choose(6) : choose(40) : 150, h = choose(20), s = choose(7) - 2, p = w, offset = 0;
		pthread_mutex_lock(&mutex);
		for (int again = choose(6); again >= 0; again--) {
			switch (choose(8)) {
			case 0: p = choose(40) - 8; break;
			case 1: p = w * s; break;
			case 2: h += choose(3) - 1; break;
			case 3: w += choose(3) - 1; break;
			case 4: offset += 8 * choose(9) - 32; break;
			case 5: s = choose(3) ? s + 1 : h; p = 1; break;
			case 6: nest = all[choose(sizeof all / sizeof *all)]; break;
			}
			nest(memory + sizeof memory / 2 + offset, w, h, s, p);
		}
		pthread_mutex_unlock(&mutex);
	}
	return 0;
}
`

func generateNests(seed uint64) string {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	source, names := preamble, ""
	for n := range 2 * len(nests) {
		source += fmt.Sprintf("APART static void nest%d(void *memory, long W, long H, long S, long P) { %s *p = memory; double sum = 0; %s use(sum); }\n",
			n, pick(g, elementTypes), g.withAccesses(nests[n%len(nests)]))
		names += fmt.Sprintf("nest%d, ", n)
	}
	source += "static void (*const all[])(void *, long, long, long, long) = {" + names + "};"
	return source + strings.Replace(nestDriver, "SEED", fmt.Sprint(seed), 1)
}

func countHolds(t *testing.T, path string) (count int) {
	t.Helper()
	file, err := elffile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	p, err := program.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range vsa.Select(p, vsa.Options{}).Functions {
		for _, edge := range f.Edges {
			for _, step := range edge.Steps {
				if step.Kind == vsa.Hold {
					count++
				}
			}
		}
	}
	return count
}

func TestClaimsHoldOnGeneratedNests(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*programs/2; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			build := builds[seed%uint64(len(builds))]
			path := compile(t, build, generateNests(seed))
			checkClaims(t, path)
			holds := countHolds(t, path)
			t.Logf("%s: %d nests", build, holds)
			if build == "gcc -O2" && holds < len(nests) {
				t.Error("most should be nests")
			}
		})
	}
}
