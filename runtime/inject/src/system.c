#include "system.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>

static void *mapped(long result) { return result < 0 ? NULL : (void *)result; }

void *hr_map_private(size_t size)
{
	return mapped(sys(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1));
}

void *hr_map_shared(int fd, size_t size)
{
	void *memory = mapped(sys(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd));
	if (memory)
		sys(madvise, memory, size, MADV_DONTDUMP);
	return memory;
}

enum { FREE, HELD, CONTENDED };

void hr_acquire(hr_lock *lock)
{
	if (__sync_bool_compare_and_swap(&lock->state, FREE, HELD))
		return;
	while (__atomic_exchange_n(&lock->state, CONTENDED, __ATOMIC_ACQUIRE) != FREE)
		sys(futex, &lock->state, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void hr_release(hr_lock *lock)
{
	if (__atomic_exchange_n(&lock->state, FREE, __ATOMIC_RELEASE) == CONTENDED)
		sys(futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}

/* No string instructions: the program may have set the direction flag. */
typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

__attribute__((used)) void *memcpy(void *to, const void *from, size_t size)
{
	size_t at = 0;
	for (; at + 8 <= size; at += 8)
		*(any_word *)((char *)to + at) = *(const any_word *)((const char *)from + at);
	for (; at < size; at++)
		((char *)to)[at] = ((const char *)from)[at];
	return to;
}

__attribute__((used)) void *memset(void *to, int byte, size_t size)
{
	size_t at = 0;
	for (; at + 8 <= size; at += 8)
		*(any_word *)((char *)to + at) = (uint8_t)byte * 0x0101010101010101ull;
	for (; at < size; at++)
		((char *)to)[at] = (char)byte;
	return to;
}

size_t hr_length(const char *text, size_t limit)
{
	size_t length = 0;
	while (length < limit && text[length]) {
		length++;
		/* An aligned word lies within one page. */
		while (((uintptr_t)text + length) % 8 == 0 && limit - length >= 8) {
			uint64_t word = *(const any_word *)(text + length);
			if ((word - 0x0101010101010101ull) & ~word & 0x8080808080808080ull)
				break;
			length += 8;
		}
	}
	return length;
}

const char *hr_after(const char *text, const char *prefix)
{
	for (; *prefix; text++, prefix++)
		if (*text != *prefix)
			return NULL;
	return text;
}

bool hr_equal(const char *a, const char *b)
{
	const char *rest = hr_after(a, b);
	return rest && !*rest;
}

uint64_t hr_parse_number(const char **text)
{
	uint64_t number = 0;
	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number > UINT64_MAX / 16 ? UINT64_MAX : number * 10 + (uint64_t)(**text - '0');
	return number;
}

void hr_cut(struct hr_text *text, size_t length)
{
	text->length = length;
	text->bytes[length] = 0;
}

uint64_t hr_parse_fraction(const char **text, uint64_t parts)
{
	uint64_t fraction = 0;
	if (**text == '.')
		while (*++*text >= '0' && **text <= '9')
			fraction += (parts /= 10) * (uint64_t)(**text - '0');
	return fraction;
}

void hr_add(struct hr_text *text, const char *more)
{
	size_t size = hr_length(more, text->capacity - text->length - 1);
	memcpy(text->bytes + text->length, more, size);
	hr_cut(text, text->length + size);
	text->overflowed |= more[size] != 0;
}

void hr_add_number(struct hr_text *text, uint64_t number)
{
	char digits[21] = {0}, *first = digits + 20;
	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	hr_add(text, first);
}

void hr_say(const char *first, const char *second, const char *third)
{
	const char *texts[] = {"hardrace: ", first, second, third, "\n"};
	struct iovec parts[COUNT(texts)];
	for (size_t i = 0; i < COUNT(texts); i++)
		parts[i] = (struct iovec){(void *)texts[i], hr_length(texts[i], SIZE_MAX)};

	/* A closed pipe or a limit on file size must not kill the program. */
	uint64_t fatal = 1ull << (SIGPIPE - 1) | 1ull << (SIGXFSZ - 1), before;
	sys(rt_sigprocmask, SIG_BLOCK, &fatal, &before, 8);
	long result = sys(writev, 2, parts, COUNT(parts));
	if (result == -EPIPE || result == -EFBIG)
		sys(rt_sigtimedwait, &fatal, 0, &(struct timespec){0}, 8);
	sys(rt_sigprocmask, SIG_SETMASK, &before, 0, 8);
}
