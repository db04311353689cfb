/* Wrappers that record what the mem and str functions touch. Each records after
 * the real call, so that a bad pointer faults there and not here. */
#include "wrap.h"

/* The body runs after the call, only if accesses are being recorded, and sees
 * `result`. Arguments and results are whole words, whatever the function makes
 * of them, so a _chk form only has one more to pass on. */
#define TOUCHES(name, A, B, C, body) \
	WRAP_UNLESS(hr_is_quiet(), char *, name, (a, b, c, d, e), A a, B b, C c, size_t d, size_t e) \
	{ \
		static const struct hr_via reads = {HR_READ, 0, #name}, writes = {HR_WRITE, 0, #name}; \
		char *result = REAL(name)(a, b, c, d, e); \
		struct hr_context *cx = hr_thread(); \
		if (hr_records_accesses(cx)) { \
			body; \
		} \
		(void)reads, (void)writes; \
		return result; \
	}
#define CHECKED(name, ...) TOUCHES(name, __VA_ARGS__) TOUCHES(__##name##_chk, __VA_ARGS__)

static size_t up_to(text string, text found) { return found ? (size_t)(found - string) + 1 : whole(string); }

static size_t compared(text a, text b, size_t limit, bool any_case)
{
	size_t at = 0;
	while (at < limit && a[at] && (a[at] == b[at] || (any_case && (a[at] ^ b[at]) == ' ' && (uint8_t)((a[at] | ' ') - 'a') < 26)))
		at++;
	return at + (at < limit);
}

#define COMPARES(name, size) TOUCHES(name, text, text, size_t, size_t n = size; READ(a, n); READ(b, n))

CHECKED(memcpy, text, text, size_t, READ(b, c); WRITE(a, c))
CHECKED(memmove, text, text, size_t, READ(b, c); WRITE(a, c))
CHECKED(mempcpy, text, text, size_t, READ(b, c); WRITE(a, c))
CHECKED(memset, text, long, size_t, WRITE(a, c))
CHECKED(explicit_bzero, text, size_t, size_t, WRITE(a, b))
TOUCHES(bzero, text, size_t, size_t, WRITE(a, b))
TOUCHES(bcopy, text, text, size_t, READ(a, c); WRITE(b, c))
TOUCHES(memccpy, text, text, long, size_t n = result ? (size_t)(result - a) : d; READ(b, n); WRITE(a, n))
COMPARES(memcmp, c)
COMPARES(bcmp, c)
COMPARES(__memcmpeq, c)
TOUCHES(memchr, text, long, size_t, READ(a, result ? (size_t)(result - a) + 1 : c))
TOUCHES(rawmemchr, text, long, size_t, READ(a, up_to(a, result)))
TOUCHES(memrchr, text, long, size_t, text from = result ?: a; READ(from, c - (size_t)(from - a)))
TOUCHES(memmem, text, size_t, text, READ(a, result ? (size_t)(result - a) + d : b); READ(c, d))

TOUCHES(strlen, text, long, long, READ(a, (size_t)result + 1))
TOUCHES(strnlen, text, size_t, long, READ(a, (size_t)result + ((size_t)result < b)))
CHECKED(strcpy, text, text, size_t, size_t n = whole(a); READ(b, n); WRITE(a, n))
CHECKED(stpcpy, text, text, size_t, size_t n = up_to(a, result); READ(b, n); WRITE(a, n))
CHECKED(strncpy, text, text, size_t, READ(b, terminated(b, c)); WRITE(a, c))
CHECKED(stpncpy, text, text, size_t, READ(b, terminated(b, c)); WRITE(a, c))
CHECKED(strcat, text, text, size_t, size_t n = whole(b); size_t old = whole(a) - n; READ(a, old); READ(b, n); WRITE(a + old, n))
CHECKED(strncat, text, text, size_t, size_t n = hr_length(b, c); size_t old = length(a) - n; READ(a, old); READ(b, n + (n < c)); WRITE(a + old, n + 1))
COMPARES(strcmp, compared(a, b, SIZE_MAX, false))
COMPARES(strncmp, compared(a, b, c, false))
COMPARES(strcasecmp, compared(a, b, SIZE_MAX, true))
COMPARES(strncasecmp, compared(a, b, c, true))
COMPARES(strcoll, compared(a, b, SIZE_MAX, false))
TOUCHES(strchr, text, long, long, READ(a, up_to(a, result)))
TOUCHES(strchrnul, text, long, long, READ(a, up_to(a, result)))
TOUCHES(strrchr, text, long, long, READ(a, whole(a)))
TOUCHES(strstr, text, text, long, READ(a, result ? (size_t)(result - a) + length(b) : whole(a)); READ(b, whole(b)))
TOUCHES(strcasestr, text, text, long, READ(a, result ? (size_t)(result - a) + length(b) : whole(a)); READ(b, whole(b)))
TOUCHES(strspn, text, text, long, READ(a, (size_t)result + 1); READ(b, whole(b)))
TOUCHES(strcspn, text, text, long, READ(a, (size_t)result + 1); READ(b, whole(b)))
TOUCHES(strpbrk, text, text, long, READ(a, up_to(a, result)); READ(b, whole(b)))
TOUCHES(strdup, text, long, long, size_t n = whole(a); READ(a, n); WRITE(result, result ? n : 0))
TOUCHES(strndup, text, size_t, long, READ(a, terminated(a, b)); WRITE(result, result ? whole(result) : 0))

#define WIDE sizeof(wchar_t)
CHECKED(wmemcpy, text, text, size_t, READ(b, c * WIDE); WRITE(a, c * WIDE))
CHECKED(wmemmove, text, text, size_t, READ(b, c * WIDE); WRITE(a, c * WIDE))
CHECKED(wmemset, text, long, size_t, WRITE(a, c * WIDE))
COMPARES(wmemcmp, c * WIDE)
TOUCHES(wcslen, text, long, long, READ(a, ((size_t)result + 1) * WIDE))
