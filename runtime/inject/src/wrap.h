/* What the wrappers of libc's functions share. docs/libc.md says what they model. */
#ifndef HR_WRAP_H
#define HR_WRAP_H

#include "runtime.h"

#pragma GCC visibility push(hidden)

/* Things that are not memory have addresses that the kernel never hands out:
 * above any executable, and below any mapping. Reports know the first two. */
#define HR_DESCRIPTORS 0x680000000000
#define HR_STATES 0x680010000000
#define HR_CHANNELS 0x680020000000

typedef const char *text;

/* PASSES(name, A, B, C, before, after) wraps a function of up to six words, `a`
 * to `f`, whatever it makes of them. So a _chk form only has one more to pass on.
 * `cx` is NULL unless synchronisation is being recorded, and `after` sees `result`. */
#define PASSES(name, A, B, C, before, after) \
	WRAP(long, name, A a, B b, C c, long d, long e, long f) \
	{ \
		static const struct hr_via reads = {HR_READ, 0, #name}, writes = {HR_WRITE, 0, #name}; \
		struct hr_context *cx = hr_recording(); \
		__attribute__((unused)) bool began_unrecorded = !cx; \
		before; \
		long result = REAL(name)(a, b, c, d, e, f); \
		cx = hr_recording(); \
		after; \
		(void)cx, (void)reads, (void)writes; \
		return result; \
	}
/* OBSERVES looks only after the call, so that a bad pointer faults there and not here. */
#define OBSERVES(name, A, B, C, after) PASSES(name, A, B, C, , if (cx) { after; })
/* Recording may have begun while the call was blocked. */
#define CATCH_UP(ends, fd) (ends = began_unrecorded ? hr_ends_of(cx, fd) : ends)
#define READ(addr, size) hr_touch(cx, &reads, (const void *)(addr), size)
#define WRITE(addr, size) hr_touch(cx, &writes, (const void *)(addr), size)

static inline struct hr_context *hr_recording(void)
{
	struct hr_context *cx = hr_thread();
	return cx && !hr_is_muted_but_for_quiet(cx) && !hr_is_idle() ? cx : NULL;
}

/* Waits are recorded only in a trace that is whole. The scheduler records those of its threads itself. */
static inline struct hr_context *hr_telling_waits(void)
{
	struct hr_context *cx = hr_has_budget() || hr_sends_packets || hr_is_scheduled() ? NULL : hr_thread();
	return cx && !cx->muted.inside && !cx->muted.stopped ? cx : NULL;
}

static inline size_t length(text string) { return hr_length(string, SIZE_MAX); }
static inline size_t whole(text string) { return length(string) + 1; }

/* The bytes of a string that are looked at if its terminator is, within a limit. */
static inline size_t terminated(text string, size_t limit)
{
	size_t size = hr_length(string, limit);
	return size + (size < limit);
}

/* A channel is a one-way route through the kernel, named by a hash of what both
 * of its ends know. 0 is none. */
typedef uint32_t hr_channel;
enum hr_route { HR_PIPE = 1, HR_PAIR, HR_STREAM, HR_DATAGRAM, HR_LISTENER, HR_COUNTER, HR_WATCH, HR_TO_PROCESS, HR_TO_THREAD };

static inline uint64_t hr_mix(uint64_t hash, uint64_t word)
{
	hash = (hash * 0xff51afd7ed558ccdull ^ word) * 0x9e3779b97f4a7c15ull;
	return hash ^ hash >> 32;
}

/* The range is small so that the detector's shadow of it stays small. */
static inline hr_channel hr_channel_of(enum hr_route route, uint64_t a, uint64_t b)
{
	return (hr_channel)(hr_mix(hr_mix(route, a), b) >> 38) + 1;
}

static inline void hr_send(struct hr_context *cx, hr_channel channel)
{
	if (channel)
		hr_sync(cx, VIA(RELEASE, ""), (void *)(HR_CHANNELS + channel), 0);
}

static inline void hr_receive(struct hr_context *cx, hr_channel channel)
{
	if (channel)
		hr_sync(cx, VIA(ACQUIRE, ""), (void *)(HR_CHANNELS + channel), 0);
}

/* descriptor.c. Where cx is NULL, only the table is kept. */
struct hr_ends {
	hr_channel in, out;
	bool is_datagram, is_signals;
};
struct hr_ends hr_ends_of(struct hr_context *cx, int fd);
struct hr_ends hr_use(struct hr_context *cx, const struct hr_via *reads, int fd);
uint32_t hr_life_of(int fd);
void hr_opened(const struct hr_via *allocates, int fd, const struct hr_ends *ends);
void hr_duplicated(const struct hr_via *allocates, int from, int fd);
void hr_copy_ends(int from, int fd);
void hr_readdressed(int fd);
void hr_closing(const struct hr_via *frees, int fd);
void hr_closed_range(unsigned first, unsigned last);
bool hr_is_readable(const void *addr, size_t size);

/* socket.c */
extern bool hr_has_connected;
bool hr_find_socket_ends(int fd, struct hr_ends *ends);
hr_channel hr_channel_to(enum hr_route route, const void *address, size_t size);
hr_channel hr_listener_of(int fd);

/* wrap_stream.c */
int hr_descriptor_of(const void *stream);
struct hr_ends hr_stream_ends(struct hr_context *cx, const void *stream);

/* wrap_version.c */
void *hr_older_import(const struct hr_real *real, const char *name, const char *version);

/* wrap_kill.c */
void hr_send_signal(int signal);
void hr_receive_signal(struct hr_context *cx, int signal);

#pragma GCC visibility pop
#endif
