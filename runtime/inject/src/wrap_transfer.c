/* Wrappers for calls that move data through a descriptor. The buffers are
 * accesses, and on a channel the sender comes before the receiver. */
#include "wrap_backlog.h"

#include <limits.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* The most that Linux moves in one call. */
#define MOST_MOVED 0x7ffff000

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void touch_parts(struct hr_context *cx, const struct hr_via *via, const struct iovec *parts, size_t count, size_t moved)
{
	for (; count && moved; parts++, count--) {
		size_t size = least(parts->iov_len, moved);
		hr_touch(cx, via, parts->iov_base, size);
		moved -= size;
	}
}

/* What goes into a channel is read before the call, as a whole, since the
 * receiver may reuse it before the call returns. Anything else is read after
 * the call, as far as it was taken. */
static struct hr_sending offer(struct hr_context *cx, const struct hr_via *reads, hr_channel channel, const void *buffer, size_t size)
{
	if (channel)
		hr_touch(cx, reads, buffer, least(size, MOST_MOVED));
	return hr_begin_send(cx, channel, size);
}

static void read_parts(struct hr_context *cx, const struct hr_via *reads, const struct iovec *parts, size_t count, size_t moved)
{
	hr_touch(cx, reads, parts, count * sizeof *parts);
	touch_parts(cx, reads, parts, count, moved);
}

static struct hr_sending offer_parts(struct hr_context *cx, const struct hr_via *reads, hr_channel channel, const struct iovec *parts, size_t count)
{
	size_t size = 0;
	if (channel && count <= IOV_MAX && hr_is_readable(parts, count * sizeof *parts)) {
		read_parts(cx, reads, parts, count, MOST_MOVED);
		for (size_t i = 0; i < count; i++)
			size += least(parts[i].iov_len, MOST_MOVED);
	}
	return hr_begin_send(cx, channel, size);
}

static hr_channel destination(struct hr_ends ends, const void *address, socklen_t size)
{
	return ends.is_datagram && address ? hr_channel_to(HR_DATAGRAM, address, size) : ends.out;
}

static struct hr_sending offer_message(struct hr_context *cx, const struct hr_via *reads, struct hr_ends ends, const struct msghdr *message)
{
	if (!(ends.out || ends.is_datagram) || !hr_is_readable(message, sizeof *message))
		return (struct hr_sending){0};
	return offer_parts(cx, reads, destination(ends, message->msg_name, message->msg_namelen), message->msg_iov, message->msg_iovlen);
}

/* A batch is not counted. Returns whether the message goes into a channel. */
static bool offer_in_batch(struct hr_context *cx, const struct hr_via *reads, struct hr_ends ends, const struct msghdr *message)
{
	struct hr_sending sending = offer_message(cx, reads, ends, message);
	hr_send_uncounted(NULL, sending.channel);
	hr_end_send(sending, 0);
	return sending.channel;
}

#define SENDS(name, B, C, offers, taken) \
	PASSES(name, int, B, C, struct hr_ends ends = hr_use(cx, &reads, a); struct hr_sending sending = offers, \
	       hr_end_send(sending, result); if (cx && !sending.channel && result > 0) { taken; })
#define SENDS_BUFFER(name, channel) SENDS(name, void *, size_t, offer(cx, &reads, channel, b, c), READ(b, result))
#define SENDS_PARTS(name) SENDS(name, struct iovec *, int, offer_parts(cx, &reads, ends.out, b, c), read_parts(cx, &reads, b, c, result))

SENDS_BUFFER(write, ends.out)
SENDS_BUFFER(pwrite, ends.out)
SENDS_BUFFER(pwrite64, ends.out)
SENDS_BUFFER(send, ends.out)
SENDS_BUFFER(sendto, destination(ends, (void *)e, (socklen_t)f))
SENDS_PARTS(writev)
SENDS_PARTS(pwritev)
SENDS_PARTS(pwritev64)
SENDS_PARTS(pwritev2)
SENDS_PARTS(pwritev64v2)
SENDS(sendmsg, struct msghdr *, long, offer_message(cx, &reads, ends, b), read_parts(cx, &reads, b->msg_iov, b->msg_iovlen, result))
PASSES(eventfd_write, int, long, long, hr_send_uncounted(cx, hr_use(cx, &reads, a).out), )
PASSES(sendfile, int, int, long, hr_use(cx, &reads, b); hr_send_uncounted(cx, hr_use(cx, &reads, a).out), )
PASSES(sendfile64, int, int, long, hr_use(cx, &reads, b); hr_send_uncounted(cx, hr_use(cx, &reads, a).out), )

PASSES(sendmmsg, int, struct mmsghdr *, unsigned,
       struct hr_ends ends = hr_use(cx, &reads, a);
       bool offered = false;
       for (size_t i = 0; i < least(c, IOV_MAX); i++) offered |= offer_in_batch(cx, &reads, ends, &b[i].msg_hdr),
       for (int i = 0; cx && !offered && i < (int)result; i++) read_parts(cx, &reads, b[i].msg_hdr.msg_iov, b[i].msg_hdr.msg_iovlen, b[i].msg_len))

/* The bytes that a call took from the head of its channel, or 0 if that is not known. */
static size_t consumed(long flags, long result) { return flags & (MSG_PEEK | MSG_OOB | MSG_ERRQUEUE) ? 0 : (size_t)result; }

#define RECEIVES(name, B, C, succeeded, bytes, filled) \
	PASSES(name, int, B, C, struct hr_ends ends = hr_use(cx, &reads, a), if (cx && succeeded) { CATCH_UP(ends, a); hr_receive_bytes(cx, ends.in, a, bytes); filled; })

static void receive_signals(struct hr_context *cx, struct hr_ends ends, const struct signalfd_siginfo *signals, size_t size)
{
	for (size_t i = 0; ends.is_signals && i < size / sizeof *signals; i++)
		hr_receive_signal(cx, (int)signals[i].ssi_signo);
}

/* With MSG_TRUNC a datagram's result is its whole size, and a stream's data is thrown away. */
static size_t stored(struct hr_ends ends, long flags, size_t moved) { return flags & MSG_TRUNC && !ends.is_datagram ? 0 : moved; }

static void fill_parts(struct hr_context *cx, const struct hr_via *reads, const struct hr_via *writes, const struct iovec *parts, size_t count, size_t moved)
{
	if (moved)
		hr_touch(cx, reads, parts, count * sizeof *parts);
	touch_parts(cx, writes, parts, count, moved);
}

static void open_passed(struct msghdr *message)
{
	text end = (text)message->msg_control + message->msg_controllen;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part && (text)(part + 1) <= end && part->cmsg_len >= sizeof *part;
	     part = (void *)((text)part + CMSG_ALIGN(part->cmsg_len)))
		if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS)
			for (size_t i = 0; i < (part->cmsg_len - sizeof *part) / sizeof(int); i++)
				hr_opened(VIA(ALLOC, "recvmsg"), ((int *)CMSG_DATA(part))[i], NULL);
}

static void fill_message(struct hr_context *cx, const struct hr_via *reads, const struct hr_via *writes, struct msghdr *message, size_t moved)
{
	open_passed(message);
	fill_parts(cx, reads, writes, message->msg_iov, message->msg_iovlen, moved);
	hr_touch(cx, writes, message->msg_control, message->msg_controllen);
	hr_touch(cx, writes, &message->msg_flags, sizeof message->msg_flags);
}

#define RECEIVES_BUFFER(name, flags) \
	RECEIVES(name, void *, size_t, result >= 0, consumed(flags, result), receive_signals(cx, ends, b, result); WRITE(b, stored(ends, flags, least(result, c))))
#define RECEIVES_PARTS(name) RECEIVES(name, struct iovec *, int, result >= 0, result, fill_parts(cx, &reads, &writes, b, c, result))

RECEIVES_BUFFER(read, 0)
RECEIVES_BUFFER(__read_chk, 0)
RECEIVES_BUFFER(pread, 0)
RECEIVES_BUFFER(__pread_chk, 0)
RECEIVES_BUFFER(pread64, 0)
RECEIVES_BUFFER(__pread64_chk, 0)
RECEIVES_BUFFER(recv, d)
RECEIVES_BUFFER(__recv_chk, e)
RECEIVES_BUFFER(recvfrom, d)
RECEIVES_BUFFER(__recvfrom_chk, e)
RECEIVES_PARTS(readv)
RECEIVES_PARTS(preadv)
RECEIVES_PARTS(preadv64)
RECEIVES_PARTS(preadv2)
RECEIVES_PARTS(preadv64v2)
RECEIVES(recvmsg, struct msghdr *, long, result >= 0, consumed(c, result), fill_message(cx, &reads, &writes, b, stored(ends, c, result)))
RECEIVES(recvmmsg, struct mmsghdr *, long, (int)result > 0, 0,
	 for (int i = 0; i < (int)result; i++) fill_message(cx, &reads, &writes, &b[i].msg_hdr, stored(ends, d, b[i].msg_len)))
RECEIVES(eventfd_read, uint64_t *, long, (int)result == 0, 0, WRITE(b, sizeof *b))
