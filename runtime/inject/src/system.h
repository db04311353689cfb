/* The little that the runtime needs in place of libc. Nothing here sets errno. */
#ifndef HR_SYSTEM_H
#define HR_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define HR_PAGE 4096

/* The runtime's code cannot be moved by the compiler across this. */
#define barrier() __asm__ volatile("" ::: "memory")

/* Returns -errno on failure. */
static inline long hr_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
	return number;
}
#define SYSCALL_(number, a, b, c, d, e, f, ...) hr_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(...) SYSCALL_(SYS_##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Both return NULL on failure. Pages cost memory only once touched. */
void *hr_map_private(size_t size);
void *hr_map_shared(int fd, size_t size);

/* Take it only while busy, so that no signal handler can ask for it again. */
typedef struct {
	uint32_t state;
} hr_lock;
void hr_acquire(hr_lock *lock);
void hr_release(hr_lock *lock);

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t hr_length(const char *text, size_t limit);
bool hr_equal(const char *a, const char *b);
/* Returns what follows prefix in text, or NULL. */
const char *hr_after(const char *text, const char *prefix);
/* Reads a decimal number and advances past it. It saturates. */
uint64_t hr_parse_number(const char **text);
/* Reads a point and its digits, if they are there, in so many parts of one: a power of ten. */
uint64_t hr_parse_fraction(const char **text, uint64_t parts);

/* A string being built in a buffer. Whatever does not fit sets overflowed. */
struct hr_text {
	char *bytes;
	size_t capacity, length;
	bool overflowed;
};
#define TEXT_IN(buffer) ((struct hr_text){buffer, sizeof(buffer), 0, false})
void hr_add(struct hr_text *text, const char *more);
void hr_add_number(struct hr_text *text, uint64_t number);
void hr_cut(struct hr_text *text, size_t length);

/* Writes "hardrace: ", the three strings and a newline to stderr. */
void hr_say(const char *first, const char *second, const char *third);
#endif
