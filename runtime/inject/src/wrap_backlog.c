/* A ledger of the bytes sent on a channel tells which of its latest messages are
 * still unread. Each message is sent on the channel, and also on a slot of its
 * own, and a receiver that leaves some unread takes only the others' slots.
 *
 * Every doubt errs towards following more. So channels may share a ledger, and
 * bytes count as unread only if the ledger and the kernel both say so. There
 * is no lock, since signal handlers send too. */
#include "wrap_backlog.h"

#include <sys/ioctl.h>

enum { LEDGERS = 1024, SLOTS = 32, MOST_SENDERS = 255, LAST_MESSAGE = (1 << 24) - 1 };

/* Sends that overlap are one message, since the kernel may take them in any order. */
union tally {
	struct {
		uint32_t bytes;
		uint32_t message : 24, senders : 8;
	};
	uint64_t word;
};

/* The latest receiver, which follows every message before this one. */
union progress {
	struct {
		uint32_t receiver, message;
	};
	uint64_t word;
};

static struct ledger {
	union tally sent;
	union progress progress;
	uint32_t received;
	bool is_spoilt;
	uint32_t starts[SLOTS]; /* the bytes sent before each message */
} ledgers[LEDGERS];

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static struct ledger *ledger_of(hr_channel channel) { return &ledgers[channel % LEDGERS]; }
static hr_channel slot_of(hr_channel channel, uint32_t message) { return hr_channel_of(HR_STREAM, ~(uint64_t)channel, message % SLOTS); }

void hr_send_uncounted(struct hr_context *cx, hr_channel channel)
{
	if (channel)
		STORE(ledger_of(channel)->is_spoilt, true);
	hr_send(cx, channel);
}

struct hr_sending hr_begin_send(struct hr_context *cx, hr_channel channel, size_t size)
{
	if (!channel)
		return (struct hr_sending){0};
	struct ledger *ledger = ledger_of(channel);
	union tally old, fresh;
	do {
		old.word = LOAD(ledger->sent.word);
		if (LOAD(ledger->is_spoilt) || !size || size > INT32_MAX / MOST_SENDERS || old.senders == MOST_SENDERS || old.message == LAST_MESSAGE) {
			hr_send_uncounted(cx, channel);
			return (struct hr_sending){channel, 0};
		}
		fresh = (union tally){{old.bytes + (uint32_t)size, old.message + !old.senders, old.senders + 1}};
	} while (!__sync_bool_compare_and_swap(&ledger->sent.word, old.word, fresh.word));
	if (!old.senders)
		STORE(ledger->starts[fresh.message % SLOTS], old.bytes);
	hr_send(cx, channel);
	hr_send(cx, slot_of(channel, fresh.message));
	return (struct hr_sending){channel, (uint32_t)size};
}

void hr_end_send(struct hr_sending sending, long moved)
{
	if (!sending.booked)
		return;
	struct ledger *ledger = ledger_of(sending.channel);
	union tally old, fresh;
	do {
		fresh.word = old.word = LOAD(ledger->sent.word);
		fresh.bytes -= sending.booked - (uint32_t)(moved > 0 ? moved : 0);
		fresh.senders--;
	} while (!__sync_bool_compare_and_swap(&ledger->sent.word, old.word, fresh.word));
}

/* Returns the last message that may have been read, or 0 if that may be any. */
static uint32_t last_read(struct ledger *ledger, int fd, uint32_t received)
{
	int waiting = 0;
	if (sys(ioctl, fd, FIONREAD, &waiting) < 0)
		STORE(ledger->is_spoilt, true);
	/* Only now does the ledger have all that the kernel counted. */
	union tally sent = {.word = LOAD(ledger->sent.word)};
	int32_t owed = (int32_t)(sent.bytes - received);
	if (waiting <= 0 || owed <= 0)
		return 0;
	uint32_t first_unread = sent.bytes - (uint32_t)(waiting < owed ? waiting : owed);
	for (uint32_t message = sent.message; message && sent.message - message < SLOTS; message--)
		if ((int32_t)(LOAD(ledger->starts[message % SLOTS]) - first_unread) < 0)
			/* Later messages may have taken the slots that were looked at. */
			return (union tally){.word = LOAD(ledger->sent.word)}.message - message < SLOTS && !LOAD(ledger->is_spoilt) ? message : 0;
	return 0;
}

void hr_receive_bytes(struct hr_context *cx, hr_channel channel, int fd, size_t moved)
{
	struct ledger *ledger = ledger_of(channel);
	if (!channel || !moved || LOAD(ledger->is_spoilt)) {
		hr_receive(cx, channel);
		return;
	}
	uint32_t received = __atomic_add_fetch(&ledger->received, (uint32_t)moved, __ATOMIC_SEQ_CST);
	uint32_t receiver = (uint32_t)hr_mix(hr_mix(channel, cx->number), (uint64_t)cx->tid);
	union progress before = {.word = LOAD(ledger->progress.word)};
	union tally sent = {.word = LOAD(ledger->sent.word)};
	uint32_t first = before.receiver == receiver ? before.message : 1;
	bool may_leave_some = (int32_t)(sent.bytes - received) > 0 && sent.message - first < SLOTS;
	uint32_t last = may_leave_some ? last_read(ledger, fd, received) : 0;
	if (last >= first && last && last - first < SLOTS) {
		for (uint32_t message = first; message <= last; message++)
			hr_receive(cx, slot_of(channel, message));
	} else {
		last = sent.message;
		hr_receive(cx, channel);
	}
	STORE(ledger->progress.word, ((union progress){{receiver, last}}).word);
}
