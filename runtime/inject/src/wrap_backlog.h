/* Sending and receiving data on a channel, so that a receiver does not follow
 * the messages that it has left unread. */
#ifndef HR_WRAP_BACKLOG_H
#define HR_WRAP_BACKLOG_H

#include "wrap.h"

#pragma GCC visibility push(hidden)

/* A send under way. Without a channel it is nothing. */
struct hr_sending {
	hr_channel channel;
	uint32_t booked; /* bytes entered in the channel's ledger */
};

struct hr_sending hr_begin_send(struct hr_context *cx, hr_channel channel, size_t size);
void hr_end_send(struct hr_sending sending, long moved);
/* For data whose size, or time of sending, is not known. */
void hr_send_uncounted(struct hr_context *cx, hr_channel channel);
/* Follows everything if `moved` is 0. */
void hr_receive_bytes(struct hr_context *cx, hr_channel channel, int fd, size_t moved);

#pragma GCC visibility pop
#endif
