package check

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A generated program is a series of scenes. In each, a parent gets some memory,
// may hand it to a new thread, and both use it. What either does is in one
// function, and the order of the two is fixed or else free, so the races do not depend on
// the schedule. In the snippets, @ is the scene's number, T its element type, $x
// an access to x, and A, B and S are numbers that the compiler may not know.

const preamble = `#include <alloca.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline))
#define N 64
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, other_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static void *volatile mailbox;
static struct { void *a, *b; } pair;
static volatile uintptr_t disguised;
struct box { long before; void *held; long after[3]; };
APART static int hide(int n) { __asm__ volatile("" : "+r"(n)); return n; }
APART static void use(double sum) { __asm__ volatile("" : : "x"(sum)); }
APART static void post(void *p) { mailbox = p; }
APART static void relay(int depth, void *p) { if (depth) relay(depth - 1, p); else post(p); __asm__ volatile(""); }
APART static void unbox(struct box *box) { mailbox = box->held; }
APART static void unbox_twice(struct box **box) { unbox(*box); }
APART static void by_value(struct box box) { mailbox = box.held; }
APART static void fill(struct box *box, void *p) { box->held = p; }
APART void seventh(long a, long b, long c, long d, long e, long f, void *p) { if (a + b + c + d + e + f) mailbox = p; }
APART static void variadic(int n, ...) { va_list l; va_start(l, n); while (n--) mailbox = va_arg(l, void *); va_end(l); }
APART static void *same(void *p, int offset) { return (char *)p + offset; }
APART static void *fresh(size_t size) { void *p = calloc(1, size); if (!p) abort(); return p; }
APART static void *noted(size_t size) { return mailbox = calloc(1, size); }
APART static void copy_bytes(volatile char *to, const char *from, int n) { while (n--) *to++ = *from++; }
static void (*volatile pointer_to_post)(void *) = post;
`

// storages define p.
var storages = []string{
	"static T array[N]; T *p = array;",
	"T array[N] = {0}; T *p = array;",
	"struct { long first; T array[N]; } local = {0}; T *p = local.array;",
	"_Alignas(128) T array[N] = {0}; T *p = array;",
	"T array[hide(N)]; T *p = memset(array, 0, sizeof array);",
	"T *p = memset(alloca(hide(N) * sizeof *p), 0, N * sizeof *p);",
	"T *p = calloc(N, sizeof *p);",
	"T *p = fresh(N * sizeof *p);",
	"T *p = noted(N * sizeof *p); PUBLISHED",
	"T *p = realloc(calloc(1, 1), N * sizeof *p); memset(p, 0, N * sizeof *p);",
	"static __thread T array[N]; T *p = array;",
	"T array[N] = {0}; T *p = hide(1) ? array : fresh(N * sizeof *p);",
	"T array[N] = {0}; T *p = hide(0) ? array : noted(N * sizeof *p); PUBLISHED",
	"T array[N] = {0}; T *p = same(array, hide(0));",
}

// routes publish p, and say how the child gets it back.
var routes = [][2]string{
	{"", "fresh(N * sizeof *p)"},
	{"", "memset(alloca(N * sizeof *p), 0, N * sizeof *p)"},
	{"argument = p;", "argument"},
	{"mailbox = p;", "mailbox"},
	{"mailbox = p + N / 2;", "(T *)mailbox - N / 2"},
	{"post(p);", "mailbox"},
	{"relay(hide(2), p);", "mailbox"},
	{"pointer_to_post(p);", "mailbox"},
	{"post(same(p, hide(0)));", "mailbox"},
	{"struct box box = {0, p}; unbox(&box);", "mailbox"},
	{"struct box box; *(void *volatile *)&box.held = p; unbox(&box); p = *(void *volatile *)&box.held;", "mailbox"},
	{"void *volatile copy = p; memcpy(&pair.a, (void *)&copy, hide(sizeof copy)); p = copy;", "pair.a"},
	{"struct box box = {0, p}, *outer = &box; unbox_twice(&outer);", "mailbox"},
	{"struct box box; fill(&box, p); mailbox = box.held;", "mailbox"},
	{"struct box box = {0, p}; by_value(box);", "mailbox"},
	{"seventh(1, 2, 3, 4, 5, 6, p);", "mailbox"},
	{"variadic(7, p, p, p, p, p, p, p);", "mailbox"},
	{"pair.a = p; pair.b = p + 1;", "(T *)pair.b - (pair.a != NULL)"},
	{"disguised = ~(uintptr_t)p;", "(void *)~disguised"},
	{"void *copy = p; memcpy(&pair.a, &copy, hide(sizeof copy));", "pair.a"},
	{"void *copy = p; copy_bytes((volatile char *)&mailbox, (char *)&copy, hide(sizeof copy));", "mailbox"},
	{"void *all[4] = {0}; all[hide(2)] = p; mailbox = all[hide(2)];", "mailbox"},
	{"mailbox = memchr(p, 0, hide(1));", "mailbox"},
	{"__atomic_exchange_n(&mailbox, p, __ATOMIC_SEQ_CST);", "mailbox"},
}

// patterns touch p between A and B, where 0 <= A <= B < N/2 and 0 <= S < 4.
var patterns = []string{
	"$p[A];",
	"$p[B];",
	"$p[A]; $p[A + 1]; $p[A + 3];",
	"$p[A]; if (S) $p[B]; $p[A];",
	"if (S & 1) $p[A]; else $p[B];",
	"for (int i = A; i < B; i++) $p[i];",
	"for (long i = A; i <= B; i++) $p[i];",
	"for (unsigned i = B; i-- > 0;) $p[i];",
	"for (unsigned i = B; i > A; i--) $p[i - 1];",
	"for (int i = B; i >= A; i -= 3) $p[i];",
	"for (unsigned char i = A; i != B; i++) $p[i];",
	"for (T *q = p + A; q != p + B; q++) $*q;",
	"for (int i = A; i < B; i += S + 1) $p[i];",
	"for (long i = 0; i < B / 2; i++) $p[A + i * (S & 1)];",
	"for (long i = 0; i < B / 4; i++) $p[B - i * S];",
	"for (int i = 0; i < B / 2; i++) { $p[2 * i]; $p[2 * i + 1]; }",
	"for (int i = 0; i < N; i++) { $p[i]; if (i * i >= B) break; }",
	"for (int i = 0; i < N / 2; i++) { if (i * i > B) break; $p[i]; if (i * 3 == A) break; $p[i + 8]; }",
	"for (int i = A; i < B; i++) { if (i % 3 == S) continue; $p[i]; }",
	"for (int i = A; i < B; i++) { if (hide(i) & 1) $p[0]; $p[i]; }",
	"for (int i = A; i < B; i++) { $p[i]; $p[S]; }",
	"for (int i = A; i < B; i++) { $p[i]; sum += sqrt(i - S); }",
	"for (int i = A; i < B; i++) $p[i * 7 % 32];",
	"for (int i = 0; i < 3; i++) $p[A + i];",
	"for (T *q = p + B; q != p + B + 14; q += 2) $*q;",
	"for (int y = 0; y < S; y++) for (int x = A / 4; x < B / 4; x++) $p[y * 8 + x];",
	"for (int x = A / 4; x < B / 4; x++) { $p[x + 32]; for (int y = 0; y < 4; y++) $p[y * (S + 4) + x]; }",
	"for (int y = 0; y < 6; y++) for (int x = 0; x < 6; x++) { if (x * y > B) goto out@; $p[y * 6 + x]; } out@:;",
	"int i = A; if (S & 1) goto in@; for (; i < B; i++) { $p[i]; in@: $p[i + 16]; }",
	"for (int i = A; i < B; i++) switch (i % 6) { case 0: $p[i]; case 1: $p[1]; break; case 2: $p[i + 2]; case 3: i++; case 4: sum++; }",
	"T own[N] = {0}; for (long i = A; i < B; i++) { own[i] += hide(0) + i; $p[i]; } sum += own[S];",
	"$scalar@;",
	"$scalar@; for (int i = A; i < B; i++) $p[i];",
}

// orders wrap what the parent and the child do, which is #.
var orders = [][2]string{
	{"#", "#"},
	{"#", "#"},
	{"#", "#"},
	{"pthread_mutex_lock(&mutex); # pthread_mutex_unlock(&mutex);", "pthread_mutex_lock(&mutex); # pthread_mutex_unlock(&mutex);"},
	{"pthread_mutex_lock(&mutex); # pthread_mutex_unlock(&mutex);", "pthread_mutex_lock(&other_mutex); # pthread_mutex_unlock(&other_mutex);"},
	{"pthread_mutex_lock(&mutex); # pthread_mutex_unlock(&mutex);", "#"},
	{"# pthread_barrier_wait(&barrier);", "pthread_barrier_wait(&barrier); #"},
	{"for (int turn = hide(2); turn--;) { # if (turn) pthread_barrier_wait(&barrier); }", "pthread_barrier_wait(&barrier); #"},
}

var (
	elementTypes = []string{"char", "short", "int", "long", "double"}
	accessForms  = []string{"sum += %s;", "%s = S + 1;", "%s += 1;"}
	builds       = []string{"gcc -O0", "gcc -O1", "gcc -O2", "gcc -O3", "gcc -Os", "gcc -O2 -fno-pie -no-pie", "gcc -O2 -fstack-protector-all -funroll-loops", "clang -O0", "clang -O1", "clang -O2", "clang -O3 -fno-omit-frame-pointer"}
)

const scenesPerProgram = 12

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices []T) T { return choices[g.IntN(len(choices))] }

// generate returns a program and the command that compiles it.
func generate(seed uint64) (source, build string) {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	var out strings.Builder
	out.WriteString(preamble)
	calls := ""
	for n := range scenesPerProgram {
		out.WriteString(strings.ReplaceAll(g.scene(), "@", fmt.Sprint(n)))
		calls += fmt.Sprintf(" parent%d();", n)
	}
	fmt.Fprintf(&out, "int main(void) { pthread_barrier_init(&barrier, NULL, 2);%s return 0; }\n", calls)
	return out.String(), builds[seed%uint64(len(builds))]
}

func (g generator) scene() string {
	storage, route, order := pick(g, storages), pick(g, routes), pick(g, orders)
	storage, published := strings.CutSuffix(storage, "PUBLISHED")
	if published {
		route = [2]string{"", "mailbox"}
	}
	low := g.IntN(16)
	high := low + g.IntN(16)
	// The child works at the edges of the parent's range, where mistakes would be.
	edge := min(max(pick(g, []int{low, high})+g.IntN(3)-1, 0), 31)
	parentHelper, parent := g.action("by_parent@", order[0], low, high)
	childHelper, child := g.action("by_child@", order[1], edge, min(edge+g.IntN(3)*g.IntN(4), 31))
	return fmt.Sprintf(`#undef T
#define T %s
static T scalar@;
%s
%s
static void *child@(void *argument) { T *p = %s;
	%s
	return NULL; }
APART static void parent@(void) { void *argument = NULL; %s %s
	static pthread_t thread; pthread_create(&thread, NULL, child@, argument);
	%s
	pthread_join(thread, NULL); double total = 0; for (int i = 0; i < N; i++) total += p[i]; use(total + scalar@); }
`, pick(g, elementTypes), parentHelper, childHelper, route[1], child, storage, route[0], parent)
}

// action returns what one side does, and a function that it may call to do it.
func (g generator) action(name, order string, low, high int) (helper, statement string) {
	body := g.withAccesses(pick(g, patterns))
	numbers := "int A = hide(%d), B = hide(%d), S = hide(%d);"
	if g.IntN(4) == 0 {
		numbers = "enum { A = %d, B = %d, S = %d };"
	}
	statement = "{ double sum = 0; " + fmt.Sprintf(numbers, low, high, g.IntN(4)) + strings.Replace(order, "#", "{ "+body+" }", 1) + " use(sum); }"
	if g.IntN(3) == 0 {
		return "APART static void " + name + "(T *p) " + statement, name + "(p);"
	}
	return "", statement
}

func (g generator) withAccesses(body string) string {
	for strings.Contains(body, "$") {
		before, rest, _ := strings.Cut(body, "$")
		place, after, _ := strings.Cut(rest, ";")
		body = before + fmt.Sprintf(pick(g, accessForms), place) + after
	}
	return body
}
