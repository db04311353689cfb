/* Wrappers for calls that wait for descriptors. Learning that one is readable
 * is receiving from it, since a program may never read what woke it. */
#include "wrap.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>

#define HAS_NEWS (POLLIN | POLLPRI | POLLRDNORM | POLLRDHUP | POLLHUP)
_Static_assert((int)EPOLLIN == POLLIN && (int)EPOLLRDHUP == POLLRDHUP && (int)EPOLLHUP == POLLHUP, "one mask serves both");

static void polled(struct hr_context *cx, const struct pollfd *fds, size_t count, int ready)
{
	for (size_t i = 0; i < count && ready > 0; ready -= fds[i++].revents != 0)
		if (fds[i].revents & HAS_NEWS)
			hr_receive(cx, hr_ends_of(cx, fds[i].fd).in);
}

#define POLLS(name) OBSERVES(name, struct pollfd *, size_t, long, polled(cx, a, b, (int)result))

POLLS(poll)
POLLS(__poll_chk)
POLLS(ppoll)
POLLS(__ppoll_chk)

static void selected(struct hr_context *cx, const uint8_t *readable, int count, int ready)
{
	for (int fd = 0; readable && fd < count && ready > 0; fd++) {
		if (readable[fd / 8] >> fd % 8 & 1) {
			hr_receive(cx, hr_ends_of(cx, fd).in);
			ready--;
		}
	}
}

OBSERVES(select, int, uint8_t *, long, selected(cx, b, a, (int)result))
OBSERVES(pselect, int, uint8_t *, long, selected(cx, b, a, (int)result))

/* An epoll event names no descriptor, only the program's own word. That word and
 * the epoll make a channel from epoll_ctl, and this table leads from the channel
 * back to descriptors. A full bucket loses a watch. */
enum { BUCKETS = 1 << 15, WAYS = 8 };

struct watch {
	hr_channel channel;
	int fd;
	uint32_t life;
};

static struct watch (*watches)[WAYS];

static bool is_current(const struct watch *watch) { return watch->channel && watch->life == hr_life_of(watch->fd); }

static void remember(struct watch fresh)
{
	if (!watches) {
		void *table = hr_map_private(BUCKETS * sizeof *watches);
		if (!table)
			return;
		if (!__sync_bool_compare_and_swap(&watches, NULL, table))
			sys(munmap, table, BUCKETS * sizeof *watches);
	}
	struct watch *bucket = watches[fresh.channel % BUCKETS];
	for (unsigned i = 0; i < WAYS; i++)
		if (bucket[i].channel == fresh.channel && bucket[i].fd == fresh.fd && bucket[i].life == fresh.life)
			return;
	for (unsigned i = 0; i < WAYS; i++) {
		hr_channel old = bucket[i].channel;
		if (!is_current(&bucket[i]) && __sync_bool_compare_and_swap(&bucket[i].channel, old, fresh.channel)) {
			bucket[i] = fresh;
			return;
		}
	}
	bucket[(unsigned)fresh.fd % WAYS] = fresh;
}

static hr_channel channel_of(hr_channel epoll, const struct epoll_event *event) { return hr_channel_of(HR_WATCH, epoll, event->data.u64); }

/* Watches that are set before there are threads count too. */
static void watching(struct hr_context *cx, int epoll, int fd, const struct epoll_event *event)
{
	if (!hr_is_readable(event, sizeof *event))
		return;
	hr_channel channel = channel_of(hr_ends_of(hr_thread(), epoll).in, event);
	remember((struct watch){channel, fd, hr_life_of(fd)});
	hr_send(cx, channel);
}

PASSES(epoll_ctl, int, int, int, hr_use(cx, &reads, a); hr_use(cx, &reads, c); if (b != EPOLL_CTL_DEL) watching(cx, a, c, (void *)d), )

static void woken(struct hr_context *cx, hr_channel epoll, const struct epoll_event *event)
{
	hr_channel channel = channel_of(epoll, event);
	hr_receive(cx, channel);
	for (unsigned i = 0; watches && event->events & HAS_NEWS && i < WAYS; i++) {
		struct watch watch = watches[channel % BUCKETS][i];
		if (watch.channel == channel && is_current(&watch))
			hr_receive(cx, hr_ends_of(cx, watch.fd).in);
	}
}

#define WAITS_FOR_EVENTS(name) \
	PASSES(name, int, struct epoll_event *, long, struct hr_ends ends = hr_use(cx, &reads, a), if (cx && (int)result > 0) { \
		CATCH_UP(ends, a); \
		for (int i = 0; i < (int)result; i++) \
			woken(cx, ends.in, &b[i]); \
		WRITE(b, (size_t)(int)result * sizeof *b); \
	})

WAITS_FOR_EVENTS(epoll_wait)
WAITS_FOR_EVENTS(epoll_pwait)
WAITS_FOR_EVENTS(epoll_pwait2)
