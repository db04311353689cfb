/* Makes a trace file a ring that keeps its newest data.
 *
 * Finished chunks are reused, oldest first. So that a reader can start in the middle,
 * time is cut into eras, in each of which every thread defines its points afresh. */
#include "runtime.h"

#include <sys/mman.h>

/* An era's chunks are so many, and a few for each stream, unless the ring is too small to hold several such. */
#define ERA_CHUNKS 256
#define ERAS_IN_RING 8

enum { ERA_RUNS, ERA_IS_DUE, ERA_IS_OPENING };

static uint64_t mix(uint64_t state, uint64_t word)
{
	state = (state ^ word) * 0x9e3779b97f4a7c15;
	return state ^ state >> 32;
}

uint32_t hr_tag_of(const struct hr_chunk *chunk)
{
	return (uint32_t)mix(mix(mix(1, (uint64_t)chunk->pid << 32 | chunk->process), (uint64_t)chunk->sequence << 32 | chunk->stream), chunk->era);
}

/* Fletcher's sums take a cycle for each word, on any processor. */
void hr_sum_chunk(struct hr_chunk *chunk)
{
	if (!chunk || !chunk->tag)
		return;
	uint32_t size = chunk->commit;
	uint64_t sum = 0, sum_of_sums = 0;
#pragma GCC unroll 4
	for (size_t i = 0; i < size / sizeof *chunk->words; i++)
		sum_of_sums += sum += chunk->words[i];
	__atomic_store_n(&chunk->checksum, mix(mix(chunk->tag, sum), sum_of_sums) << 32 | size, __ATOMIC_RELEASE);
}

void hr_sum_at_exit(struct hr_context *cx)
{
	/* A forked child that has recorded nothing still has its parent's chunk. */
	if (!hr_process->begun || cx->ended)
		return;
	hr_enter(cx);
	hr_sum_chunk(cx->chunk);
	hr_leave(cx);
}

static bool is_consumed(const struct hr_arena *arena, uint32_t number)
{
	uint32_t consumed = __atomic_load_n(&arena->consumed, __ATOMIC_RELAXED);
	return consumed && (int32_t)(consumed - hr_process->ring.slots[number].finished) >= 0;
}

static uint32_t take_oldest(struct hr_arena *arena)
{
	struct hr_ring *ring = &hr_process->ring;
	uint32_t number = ring->oldest;
	if (!is_consumed(arena, number))
		__atomic_add_fetch(&arena->dropped, 1, __ATOMIC_RELAXED);
	ring->oldest = ring->slots[number].next;
	ring->length--;
	return number;
}

/* Gives the oldest chunk's storage back to the folder. */
static void shrink(struct hr_arena *arena)
{
	struct hr_ring *ring = &hr_process->ring;
	if (ring->cannot_shrink || (ring->cannot_shrink = sys(madvise, hr_chunk_in(arena, ring->oldest), HR_CHUNK_SIZE, MADV_REMOVE) != 0))
		return;
	uint32_t number = take_oldest(arena);
	ring->slots[number].next = ring->holes;
	ring->holes = number;
	ring->held--;
	hr_refund(HR_CHUNK_SIZE);
}

static enum hr_stop grow(struct hr_arena *arena, bool mapped, uint32_t *number)
{
	struct hr_ring *ring = &hr_process->ring;
	if (!hr_charge(HR_CHUNK_SIZE))
		return HR_STOP_CAP;
	ring->held++;
	if ((*number = ring->holes)) {
		ring->holes = ring->slots[*number].next;
		return HR_RECORDING;
	}
	enum hr_stop why;
	uint32_t count = __atomic_load_n(&arena->chunks, __ATOMIC_RELAXED);
	do
		why = count < arena->capacity ? hr_extend_file(count + 1, mapped) : HR_STOP_CAP;
	while (why == HR_RECORDING && !__atomic_compare_exchange_n(&arena->chunks, &count, count + 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	if (why == HR_RECORDING) {
		*number = count + 1;
	} else {
		ring->held--;
		hr_refund(HR_CHUNK_SIZE);
	}
	return why;
}

/* A process grows while it holds less than GREED times the room that is left in the folder,
 * and shrinks from twice that. So there is room for a newcomer, and busy processes come to equal shares. */
enum hr_stop hr_take_slot(struct hr_arena *arena, bool mapped, uint32_t *number)
{
	enum { GREED = 16, SHORTEST_RING = 8, MOST_GIVEN = 16, SPARE_CHUNKS = 2 * ERA_CHUNKS };
	struct hr_ring *ring = &hr_process->ring;
	enum hr_stop why = HR_STOP_CAP;
	hr_acquire(&hr_process->storage_lock);
	uint64_t wanted = ((uint64_t)ring->held / GREED + 1) * HR_CHUNK_SIZE;
	if (ring->length && is_consumed(arena, ring->oldest)) {
		if (ring->length > SPARE_CHUNKS + 8 * hr_process->streams && is_consumed(arena, ring->slots[ring->oldest].next))
			shrink(arena);
	} else {
		if (hr_room() < wanted && (!ring->length || ring->searched_in != ring->era + 1) && !hr_make_room(wanted))
			ring->searched_in = ring->era + 1;
		if (ring->length < SHORTEST_RING || hr_room() >= wanted)
			why = grow(arena, mapped, number);
		else
			for (int i = 0; i < MOST_GIVEN && hr_room() < wanted / 2 && ring->length >= SHORTEST_RING; i++)
				shrink(arena);
	}
	if (why == HR_STOP_CAP && ring->length) {
		*number = take_oldest(arena);
		why = HR_RECORDING;
	}
	hr_release(&hr_process->storage_lock);
	return why;
}

static uint64_t era_length(const struct hr_arena *arena)
{
	uint64_t reach = hr_process->ring.length + hr_room() / HR_CHUNK_SIZE, usual = ERA_CHUNKS + 4 * hr_process->streams;
	uint64_t longest = (reach < arena->capacity ? reach : arena->capacity) / ERAS_IN_RING + 1;
	return usual < longest ? usual : longest;
}

void hr_retire_slot(struct hr_context *cx, struct hr_arena *arena, uint32_t number, uint32_t finished)
{
	struct hr_ring *ring = &hr_process->ring;
	hr_acquire(&hr_process->storage_lock);
	if (ring->slots || (ring->slots = hr_map_private((arena->capacity + 1ull) * sizeof *ring->slots))) {
		ring->slots[number].finished = finished;
		*(ring->length++ ? &ring->slots[ring->newest].next : &ring->oldest) = number;
		ring->newest = number;
	}
	if (ring->state == ERA_RUNS && ++ring->chunks_in_era > era_length(arena))
		ring->state = ERA_IS_DUE;
	if (ring->state == ERA_IS_DUE)
		cx->era = ring->era - 1;
	hr_release(&hr_process->storage_lock);
	if (cx->era != ring->era)
		hr_hide_points(cx);
}

/* Chunks are dated with the new era before the tickets are read, and threads hear of it only afterwards.
 * So a reader that starts here finds every ticket from those on, and no restated thread has an earlier one. */
static void open_era(struct hr_context *cx)
{
	/* A thread that has not restated for longer has no points left to hide. */
	enum { RECENT_ERAS = 3 };
	struct hr_ring *ring = &hr_process->ring;
	struct hr_era_note *note = &ring->note;
	note->serial = hr_latest_serial();
	note->era = __atomic_add_fetch(&ring->era_of_chunks, 1, __ATOMIC_SEQ_CST);
	for (size_t i = 0; i < HR_STRIPES; i++)
		note->tickets[i] = __atomic_load_n(&hr_process->tickets[i].next, __ATOMIC_RELAXED);
	__atomic_store_n(&ring->era, note->era, __ATOMIC_SEQ_CST);
	for (struct hr_context *other = __atomic_load_n(&hr_process->contexts, __ATOMIC_ACQUIRE); other; other = other->next_of_all)
		if (other != cx && note->era - 1 - other->era < RECENT_ERAS)
			hr_hide_points(other);
	hr_record_note(cx, HR_NOTE_ERA, note, sizeof *note);
	if (cx->chunk)
		__atomic_store_n(&cx->chunk->opens, note->era, __ATOMIC_RELEASE);
	hr_announce_modules(cx);
	ring->chunks_in_era = 0;
	__atomic_store_n(&ring->state, ERA_RUNS, __ATOMIC_RELEASE);
}

/* It comes before a point is looked up, when no record that is under way has one. */
void hr_restate(struct hr_context *cx)
{
	struct hr_ring *ring = &hr_process->ring;
	if (ring->state == ERA_IS_DUE) {
		hr_acquire(&hr_process->storage_lock);
		bool opens = ring->state == ERA_IS_DUE;
		if (opens)
			ring->state = ERA_IS_OPENING;
		hr_release(&hr_process->storage_lock);
		if (opens)
			open_era(cx);
	}
	cx->era = __atomic_load_n(&ring->era, __ATOMIC_ACQUIRE);
	if (!cx->era)
		return;
	hr_record_note(cx, HR_NOTE_RESTATE, &(struct hr_restate_note){cx->era, cx->number, cx->pace.window}, sizeof(struct hr_restate_note));
	hr_forget_points(cx);
	/* The filter's marks stand for records that may be dropped. */
	hr_new_epoch(cx);
}
