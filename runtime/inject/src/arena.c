/* Hands chunks of the trace to streams. */
#include "runtime.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

/* A filter that lets a whole chunk through within so few epochs is too small. */
#define THRASHING_EPOCHS 2

bool hr_stopped;
static struct hr_arena *arena;

const char *hr_variable(char **environment, const char *name_and_equals)
{
	for (; *environment; environment++)
		if (hr_after(*environment, name_and_equals))
			return hr_after(*environment, name_and_equals);
	return "";
}

void hr_configure_trace(char **environment, const char *program, bool secure)
{
	if (secure) {
		/* The working directory is as much the caller's choice as the variables are. */
		hr_say("a set-user-ID or set-group-ID program records nothing", "", "");
		hr_stopped = true;
	} else if (hr_equal(hr_variable(environment, "HARDRACE="), "off")) {
		hr_stopped = true;
	} else if (!(arena = hr_find_reader()) && hr_is_scheduled()) {
		hr_stopped = true;
	} else if (!arena && !hr_choose_folder(hr_variable(environment, "HARDRACE_DIR="), hr_variable(environment, "HARDRACE_MAX_SIZE="), program)) {
		hr_stop(HR_STOP_STORAGE);
	} else {
		hr_choose_backend(environment, arena ? (const char *)arena + HR_COMMAND_OFFSET : NULL);
	}
}

void hr_stop(enum hr_stop why)
{
	if (__atomic_exchange_n(&hr_stopped, true, __ATOMIC_SEQ_CST))
		return;
	if (arena)
		arena->stopped = why;
	if (why == HR_STOP_CAP)
		hr_say("recording stopped: ", hr_folder(), " has reached its size cap; HARDRACE_MAX_SIZE raises it");
	else if (why == HR_STOP_STORAGE)
		hr_say("recording stopped: cannot write to ", hr_folder(), "; HARDRACE_DIR names another folder");
	else if (why == HR_STOP_READER)
		hr_say("recording stopped: `hardrace run` has gone", "", "");
	else
		hr_say("recording stopped: out of memory", "", "");
}

/* A forked child that cannot make a file of its own goes on in its parent's. */
void hr_open_trace(void)
{
	if (hr_stopped)
		return;
	if (hr_sends_packets) {
		hr_process->number = hr_process->pid;
		hr_send_word(HR_MAGIC);
		return;
	}
	if (!arena || !arena->reader) {
		enum hr_stop why = hr_create_file(&arena);
		if (why != HR_RECORDING) {
			hr_stop(why);
			return;
		}
	}
	hr_process->number = __atomic_add_fetch(&arena->processes, 1, __ATOMIC_RELAXED);
}

void hr_prepare_to_lose_access(void)
{
	if (arena && !arena->reader)
		hr_extend_file_fully(arena);
}

static struct hr_chunk *chunk_numbered(uint32_t number) { return hr_chunk_in(arena, number); }

uint32_t hr_latest_serial(void) { return __atomic_load_n(&arena->serials, __ATOMIC_SEQ_CST); }

static uint32_t take_serial(void)
{
	uint32_t serial;
	while (!(serial = __atomic_add_fetch(&arena->serials, 1, __ATOMIC_SEQ_CST)))
		continue;
	return serial;
}

static uint32_t reuse_chunk(void)
{
	uint64_t head = __atomic_load_n(&arena->free, __ATOMIC_ACQUIRE);
	while ((uint32_t)head) {
		uint64_t rest = ((head >> 32) + 1) << 32 | __atomic_load_n(&chunk_numbered((uint32_t)head)->link, __ATOMIC_RELAXED);
		if (__atomic_compare_exchange_n(&arena->free, &head, rest, false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
			break;
	}
	return (uint32_t)head;
}

/* These two return 0, having stopped recording, if there is none to be had. */
static uint32_t shared_chunk(void)
{
	uint32_t number = reuse_chunk() ?: __atomic_add_fetch(&arena->chunks, 1, __ATOMIC_RELAXED);
	if (number <= arena->capacity)
		return number;
	hr_stop(HR_STOP_MEMORY);
	return 0;
}

/* The chunk can be used in memory only if it is to be mapped. */
static uint32_t file_chunk(bool mapped)
{
	uint32_t number = 0;
	enum hr_stop why = hr_take_slot(arena, mapped, &number);
	if (why == HR_RECORDING && mapped && !hr_allocate_pages(chunk_numbered(number), HR_CHUNK_SIZE))
		why = HR_STOP_STORAGE;
	if (why == HR_RECORDING)
		return number;
	hr_stop(why);
	return 0;
}

/* Writing to a file costs a sixth of mapping fresh pages of it. So a busy stream
 * takes turns between two mapped chunks, and copies each to a new place when it
 * is full. One copy is whole at every step. */
static void put_away(struct hr_context *cx, struct hr_chunk *full)
{
	enum { LEFT_IN_PLACE = 4, CHECKED_EVERY = 16 };
	uint32_t number = (uint32_t)(((char *)full - (char *)chunk_numbered(1)) / HR_CHUNK_SIZE + 1), finished = full->next;
	uint32_t copy = cx->sequence > LEFT_IN_PLACE && hr_can_write_file() ? file_chunk(false) : 0;
	if (copy && hr_write_file(full, HR_CHUNK_SIZE, hr_arena_size(copy - 1)) && (copy % CHECKED_EVERY || !hr_file_is_deleted())) {
		cx->spare = number;
		hr_retire_slot(cx, arena, copy, finished);
		return;
	}
	if (copy)
		hr_stop(HR_STOP_STORAGE);
	/* The page cache keeps the data; the program's own memory use stays flat. */
	sys(madvise, full, HR_CHUNK_SIZE, MADV_DONTNEED);
	hr_retire_slot(cx, arena, number, finished);
}

static bool is_consumed(struct hr_context *cx, uint32_t chunks_ago)
{
	const __typeof__(*cx->ring) *old = &cx->ring[(cx->sequence - chunks_ago) % HR_RING_CHUNKS];
	return cx->sequence < chunks_ago || __atomic_load_n(&old->chunk->serial, __ATOMIC_ACQUIRE) != old->serial;
}

/* A stream is never more than a ring ahead of a live reader. Once it is, it
 * waits for half of the ring, so as not to wake for every chunk. */
static void keep_pace(struct hr_context *cx)
{
	if (is_consumed(cx, HR_RING_CHUNKS / 2))
		return;
	__atomic_add_fetch(&arena->doorbell, 1, __ATOMIC_SEQ_CST);
	sys(futex, &arena->doorbell, FUTEX_WAKE, 1);
	if (is_consumed(cx, HR_RING_CHUNKS))
		return;
	const __typeof__(*cx->ring) *old = &cx->ring[(cx->sequence - HR_RING_CHUNKS / 2) % HR_RING_CHUNKS];
	bool holds_turn = hr_hold_turn(cx);
	while (!is_consumed(cx, HR_RING_CHUNKS / 2) && !__atomic_load_n(&hr_stopped, __ATOMIC_RELAXED)) {
		__atomic_store_n(&old->chunk->waiting, 1, __ATOMIC_SEQ_CST);
		long result = sys(futex, &old->chunk->serial, FUTEX_WAIT, old->serial, &(struct timespec){.tv_nsec = 200000000});
		if (result == -ETIMEDOUT && hr_reader_is_gone(arena))
			hr_stop(HR_STOP_READER);
	}
	if (holds_turn)
		hr_end_hold(cx);
}

void hr_discard(struct hr_context *cx)
{
	cx->chunk = NULL;
	*hr_ending_place(cx) = 0;
	cx->muted.stopped = true;
	cx->cursor = (uint64_t *)((char *)cx + CX_DISCARD);
	cx->limit = cx->cursor + HR_DISCARD_WORDS - 4;
	hr_open_stretch(cx);
}

static void announce(struct hr_chunk *chunk, uint32_t number)
{
	chunk->link = __atomic_load_n(&arena->announced, __ATOMIC_RELAXED);
	while (!__atomic_compare_exchange_n(&arena->announced, &chunk->link, number, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		continue;
}

/* A thread that is alone has no accesses to lose, and keeps its ending to itself. */
void hr_show_ending(struct hr_context *cx)
{
	if (cx->chunk)
		*hr_ending_place(cx) = (uint64_t)&cx->chunk->ending - ((uint64_t)cx + CX_NO_ENDING);
}

static void start_chunk(struct hr_context *cx, struct hr_chunk *chunk, uint32_t era)
{
	uint32_t serial = take_serial();
	/* A reader that is copying what was here looks at this afterwards. */
	__atomic_store_n(&chunk->serial, 0, __ATOMIC_RELAXED);
	barrier();
	*chunk = (struct hr_chunk){.process = hr_process->number, .pid = hr_process->pid, .stream = cx->stream, .sequence = cx->sequence, .era = era};
	if (!arena->reader)
		chunk->tag = hr_tag_of(chunk);
	if (!cx->muted.alone) {
		chunk->ending = *hr_ending(cx);
		hr_show_ending(cx);
	}
	chunk->words[0] = 0;
	__atomic_store_n(&chunk->serial, serial, __ATOMIC_RELEASE);
	cx->ring[cx->sequence % HR_RING_CHUNKS].chunk = chunk;
	cx->ring[cx->sequence++ % HR_RING_CHUNKS].serial = serial;
}

void hr_next_chunk(struct hr_context *cx)
{
	hr_close_runs(cx);
	/* With no room, every record comes this way and is put together in the same place. */
	if (unlikely(hr_sends_packets)) {
		cx->clock = (uint64_t *)((char *)cx + CX_DISCARD);
		cx->limit = cx->cursor = cx->clock + 1;
		return;
	}
	struct hr_chunk *full = cx->chunk;
	if (full) {
		hr_close_stretch(cx);
		__atomic_store_n(&full->commit, (uint32_t)((char *)cx->cursor - (char *)full->words), __ATOMIC_RELEASE);
		hr_sum_chunk(full);
		if ((cx->epoch - cx->epoch_at_chunk) >> 48 <= THRASHING_EPOCHS)
			hr_grow_filter(cx);
	}
	cx->epoch_at_chunk = cx->epoch;
	if (!hr_stopped && arena->reader)
		keep_pace(cx);
	uint32_t number = hr_stopped ? 0 : cx->spare ?: arena->reader ? shared_chunk() : file_chunk(true);
	cx->spare = 0;
	if (!number) {
		hr_discard(cx);
		return;
	}
	if (!full)
		cx->stream = __atomic_fetch_add(&hr_process->streams, 1, __ATOMIC_RELAXED);
	cx->chunk = chunk_numbered(number);
	/* The era is read first: a chunk that is finished by an era's serial is followed by one of an earlier era. */
	uint32_t era = __atomic_load_n(&hr_process->ring.era_of_chunks, __ATOMIC_SEQ_CST), next = arena->reader ? number : take_serial();
	start_chunk(cx, cx->chunk, era);
	cx->cursor = cx->chunk->words;
	cx->limit = (uint64_t *)((char *)cx->chunk + HR_CHUNK_SIZE) - 3;
	hr_open_stretch(cx);
	if (full)
		__atomic_store_n(&full->next, next, __ATOMIC_RELEASE);
	else if (arena->reader)
		announce(cx->chunk, number);
	else
		__atomic_add_fetch(&arena->streams, 1, __ATOMIC_RELEASE);
	if (full && !arena->reader)
		put_away(cx, full);
}
