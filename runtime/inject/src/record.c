/* Writes records into the calling thread's stream. */
#include "runtime.h"

/* Frames deeper than this below the last one that has a point are left out. */
#define MAX_NEW_FRAMES 8192

/* The pages of a larger table cost more to fault in than sampling gains from them. */
#define MOST_POINTS_ON_BUDGET 1024

/* Memory is ordered by region, each of which has one of these stripes. The
 * count is prime so that aligned heaps do not fall on the same ones. */
#define REGION_SHIFT 22
#define HEAP_STRIPES 251

bool hr_one_heap_stripe, hr_allocator_is_traced;
static bool has_atomics;

static inline void reserve(struct hr_context *cx, size_t words)
{
	if (unlikely(cx->cursor + (words > 3 ? words - 3 : 0) >= cx->limit))
		hr_next_chunk(cx);
}

/* Ends a record whose other words are in place. */
static inline void finish(struct hr_context *cx, uint64_t first, size_t words)
{
	if (unlikely(hr_sends_packets)) {
		if (first != HR_ROOT_POINT && !cx->muted.stopped)
			hr_send_record(first, cx->cursor + 1, words - 1);
		hr_close_runs(cx);
		return;
	}
	cx->cursor[words] = 0;
	barrier();
	cx->cursor[0] = first;
	cx->cursor += words;
}

void hr_open_stretch(struct hr_context *cx)
{
	cx->clock = cx->cursor;
	finish(cx, HR_ROOT_POINT, 1);
}

/* A plain load of an atomic must be dated after the store that it saw, and rdtsc does not wait for loads. */
void hr_close_stretch(struct hr_context *cx)
{
	if (unlikely(hr_sends_packets)) {
		hr_send_word(HR_ROOT_POINT);
		return;
	}
	if (has_atomics)
		__asm__ volatile("lfence");
	*cx->clock = __builtin_ia32_rdtsc() >> HR_CLOCK_SHIFT << HR_ADDRESS_SHIFT | HR_ROOT_POINT;
}

void hr_record_note(struct hr_context *cx, unsigned type, const void *payload, size_t size)
{
	size_t words = (size + 7) / 8;
	reserve(cx, 1 + words);
	cx->cursor[words] = 0;
	memcpy(cx->cursor + 1, payload, size);
	finish(cx, (uint64_t)type << HR_ADDRESS_SHIFT | (uint64_t)words << 32, 1 + words);
}

void hr_close_runs(struct hr_context *cx)
{
	if (unlikely(++cx->generation == 0)) {
		for (size_t i = 0; i < hr_point_count(cx); i++)
			hr_points(cx)[i].generation = 0;
		memset((char *)cx + CX_MARKS, 0, cx->mark_mask + HR_GRANULE);
		cx->generation = 1;
	}
}

/* Any thread may call it. The context's next record then finds its way to resolve_stack. */
void hr_hide_points(struct hr_context *cx)
{
	for (size_t i = 0; i < hr_point_count(cx); i++)
		if (hr_points(cx)[i].key)
			hr_points(cx)[i].key = 0;
}

void hr_forget_points(struct hr_context *cx)
{
	if (cx->next_point)
		hr_hide_points(cx);
	for (size_t i = 0; i <= cx->top; i++)
		hr_frame_calls(cx)[i] &= HR_FRAME_CALL_MASK;
	cx->next_point = HR_ROOT_POINT + 1;
	hr_close_runs(cx); /* marks know records by their points */
}

static inline uint64_t key_of(const void *place, uint16_t caller) { return (uint64_t)place << 16 | caller; }

static inline struct hr_point *slot_of(struct hr_context *cx, uint64_t key)
{
	return (struct hr_point *)((char *)hr_points(cx) + (key * POINT_HASH >> 27 & cx->point_mask));
}

struct definition {
	struct hr_define head;
	char name[sizeof(((struct hr_via *)0)->name)];
};

/* Recursion through several calls makes a new stack for nearly every call. Once a
 * thread has run out of points twice, a call that is already on the stack takes the
 * point that it has there, which leaves the cycle out. */
static struct hr_point *fold_recursion(struct hr_context *cx, uint64_t key, uint16_t frame)
{
	enum { PATIENCE = 2, SEARCHED_FRAMES = 64 };
	const uint64_t *calls = hr_frame_calls(cx);
	for (uint16_t earlier = frame - 1; cx->exhaustions >= PATIENCE && earlier && frame - earlier <= SEARCHED_FRAMES; earlier--) {
		if ((calls[earlier] & HR_FRAME_CALL_MASK) == calls[frame] && calls[earlier] >> HR_FRAME_POINT_SHIFT) {
			*slot_of(cx, key) = (struct hr_point){.key = key, .id = (uint16_t)(calls[earlier] >> HR_FRAME_POINT_SHIFT)};
			return slot_of(cx, key);
		}
	}
	return NULL;
}

static struct hr_point *define(struct hr_context *cx, uint64_t key, struct definition *definition, size_t name_size)
{
	/* A point that has lost its slot, to another or to growth, is just defined again. */
	if (cx->next_point > hr_point_count(cx) / 4 && hr_point_count(cx) < (hr_has_budget() ? MOST_POINTS_ON_BUDGET : HR_MAX_POINTS))
		cx->point_mask = (uint32_t)((4 * hr_point_count(cx) < HR_MAX_POINTS ? 4 * hr_point_count(cx) : HR_MAX_POINTS) - 1) * sizeof(struct hr_point);
	struct hr_point *point = slot_of(cx, key);
	*point = (struct hr_point){.key = key, .id = (uint16_t)cx->next_point++};
	definition->head.point = point->id;
	definition->head.caller = (uint16_t)key;
	hr_record_note(cx, HR_NOTE_DEFINE, definition, sizeof definition->head + name_size);
	return point;
}

static struct hr_point *define_instruction(struct hr_context *cx, uint64_t key, uint64_t addr, uint8_t kind, uint8_t size)
{
	struct definition definition;
	uint64_t base = 0;
	definition.head = (struct hr_define){.kind = kind, .size = size, .module = hr_module_at(addr, &base)};
	definition.head.offset = addr - base;
	return define(cx, key, &definition, 0);
}

static inline uint16_t point_of_frame(struct hr_context *cx, uint16_t frame)
{
	return (uint16_t)(hr_frame_calls(cx)[frame] >> HR_FRAME_POINT_SHIFT);
}

/* The shadow stack has wrapped, so frames below the top may be those of deeper
 * calls that have returned. Their stack pointers give them away. */
__attribute__((noinline)) static void cut_overwritten_frames(struct hr_context *cx, uint16_t *known, uint16_t *pending)
{
	uint64_t below = (uint64_t)__builtin_frame_address(0);
	for (uint16_t frame = cx->top, count = 0; count <= *pending; frame--, count++) {
		uint64_t stack = hr_frame_stacks(cx)[frame];
		if (stack < below && stack - cx->stack < cx->stack_size) {
			hr_frame_calls(cx)[frame] = 0;
			*known = frame;
			*pending = count;
		}
		below = stack;
	}
}

/* Gives every frame a point, leaves room for one more, and returns the top one. */
static uint16_t resolve_stack(struct hr_context *cx)
{
	uint64_t *calls = hr_frame_calls(cx);
	uint16_t frame, pending;
	if (unlikely(cx->era != hr_process->ring.era))
		hr_restate(cx);
	for (;;) {
		for (frame = cx->top, pending = 0; calls[frame] && !point_of_frame(cx, frame) && pending < MAX_NEW_FRAMES; frame--)
			pending++;
		if (cx->next_point + pending <= HR_POINT_MASK)
			break;
		hr_forget_points(cx);
		cx->exhaustions += cx->exhaustions < UINT8_MAX;
	}
	if (unlikely(hr_frame_stacks(cx)[HR_FRAMES]))
		cut_overwritten_frames(cx, &frame, &pending);
	if (!calls[frame])
		calls[frame] = (uint64_t)HR_ROOT_POINT << HR_FRAME_POINT_SHIFT;
	uint16_t caller = point_of_frame(cx, frame) ?: HR_ROOT_POINT;
	while (pending--) {
		uint64_t call = calls[++frame], key = key_of((void *)call, caller);
		struct hr_point *point = slot_of(cx, key);
		caller = (point->key == key ? point : fold_recursion(cx, key, frame) ?: define_instruction(cx, key, call, HR_CALL, 0))->id;
		calls[frame] = call | (uint64_t)caller << HR_FRAME_POINT_SHIFT;
	}
	return caller;
}

static inline uint16_t resolve_frames(void)
{
	uint16_t point;
	__asm__ volatile("call resolve_frames" : "=c"(point) : : "rdx", "cc", "memory");
	return point;
}

static inline struct hr_point *known_point(struct hr_context *cx, const void *place)
{
	uint16_t caller = point_of_frame(cx, cx->top);
	if (!caller)
		caller = resolve_frames();
	uint64_t key = key_of(place, caller);
	struct hr_point *point = slot_of(cx, key);
	return likely(point->key == key) ? point : NULL;
}

__attribute__((noinline)) static struct hr_point *find_via(struct hr_context *cx, const struct hr_via *via)
{
	uint64_t key = key_of(via, resolve_stack(cx));
	if (slot_of(cx, key)->key == key)
		return slot_of(cx, key);
	struct definition definition = {.head.kind = via->kind, .head.size = via->size};
	memcpy(definition.name, via->name, sizeof definition.name);
	return define(cx, key, &definition, hr_length(via->name, sizeof via->name));
}

__attribute__((noinline)) static struct hr_point *find_probe(struct hr_context *cx, const struct hr_probe *probe, uint8_t kind)
{
	uint64_t key = key_of(probe, resolve_stack(cx));
	if (slot_of(cx, key)->key == key)
		return slot_of(cx, key);
	return define_instruction(cx, key, (uint64_t)(probe + 1) + probe->place, kind, probe->size_less_one + 1);
}

static inline struct hr_point *point_of_via(struct hr_context *cx, const struct hr_via *via)
{
	return known_point(cx, via) ?: find_via(cx, via);
}

static inline struct hr_point *point_of_probe(struct hr_context *cx, const struct hr_probe *probe, uint8_t kind)
{
	return known_point(cx, probe) ?: find_probe(cx, probe, kind);
}

/* APPEND in probe.S does the same for the common cases. */
static inline void record_access(struct hr_context *cx, struct hr_point *point, uint64_t addr, uint64_t size, bool one_word)
{
	/* A window that slides by less than its size makes a run too. */
	uint64_t overlap = point->next - addr;
	bool adjacent = overlap < (one_word ? size : 1);
	point->next = addr + size;
	if (adjacent && point->generation == cx->generation) {
		*point->run += size - overlap;
		return;
	}
	reserve(cx, 2);
	uint64_t first = addr << HR_ADDRESS_SHIFT | point->id;
	if (one_word && !adjacent) {
		point->generation = 0;
		finish(cx, first, 1);
		return;
	}
	point->run = cx->cursor + 1;
	point->generation = cx->generation;
	*point->run = size;
	finish(cx, first | HR_HAS_SIZE, 2);
}

void hr_record_probe(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t size)
{
	record_access(cx, point_of_probe(cx, probe, probe->kind), addr, size, size == probe->size_less_one + 1u);
}

void hr_record_strided(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t stride, uint64_t count)
{
	enum { STRIDE_SHIFT = 40, MOST = 65536 };
	uint16_t point = point_of_probe(cx, probe, probe->kind)->id;
	for (uint64_t part; count; count -= part, addr += part * stride) {
		part = count < MOST ? count : MOST;
		reserve(cx, 2);
		cx->cursor[1] = stride << STRIDE_SHIFT | part;
		finish(cx, addr << HR_ADDRESS_SHIFT | HR_HAS_SIZE | point, 2);
	}
}

void hr_touch(struct hr_context *cx, const struct hr_via *via, const void *addr, uint64_t size)
{
	if (!hr_records_accesses(cx) || !size)
		return;
	hr_enter(cx);
	if (!cx->muted.any && hr_is_first_touch(cx, (uint64_t)addr, size, via->kind != HR_READ))
		record_access(cx, point_of_via(cx, via), (uint64_t)addr, size, false);
	hr_leave(cx);
}

/* Once any thread has stopped, its releases are missing from the trace, so no
 * other may record anything after its next synchronisation. */
static inline bool still_recording(struct hr_context *cx, enum hr_kind kind)
{
	if (unlikely(__atomic_load_n(&hr_stopped, __ATOMIC_RELAXED)))
		cx->muted.stopped = true;
	return !cx->muted.stopped && (likely(!hr_has_budget()) || hr_attend(cx, kind));
}

/* Room is found before the ticket is taken, because the reader may need this
 * ticket before it can free any. */
static inline uint32_t record_ticket(struct hr_context *cx, uint16_t point, uint64_t addr, uint64_t arg, uint64_t stripe)
{
	reserve(cx, 4);
	if (cx->cursor != cx->clock + 1 || stripe < HEAP_STRIPES || unlikely(hr_sends_packets))
		hr_close_stretch(cx);
	uint64_t first = addr << HR_ADDRESS_SHIFT | HR_HAS_TICKET | point;
	uint64_t ticket = __atomic_fetch_add(&hr_process->tickets[stripe].next, 1, __ATOMIC_SEQ_CST) | stripe << 32;
	if (likely(arg <= 0xffff)) {
		cx->cursor[1] = ticket | arg << 48;
		finish(cx, first, 2);
	} else {
		cx->cursor[1] = ticket;
		cx->cursor[2] = arg;
		finish(cx, first | HR_HAS_SIZE, 3);
	}
	hr_close_runs(cx);
	if (likely(cx->chunk))
		__atomic_store_n(&cx->chunk->commit, (uint32_t)((char *)cx->cursor - (char *)cx->chunk->words), __ATOMIC_RELEASE);
	hr_open_stretch(cx);
	if (unlikely(hr_has_budget()) && cx->pace.timed_since)
		hr_charge_timed(cx);
	return (uint32_t)ticket;
}

static inline uint64_t stripe_of(uint64_t object)
{
	return HEAP_STRIPES + ((object * 0x9e3779b97f4a7c15ull >> 32) * (HR_STRIPES - HEAP_STRIPES) >> 32);
}

/* After these, a thread's accesses may race even though its earlier ones did not. */
#define RELEASES (1u << HR_UNLOCK | 1u << HR_COND_SIGNAL | 1u << HR_BARRIER_ARRIVE | 1u << HR_RELEASE | 1u << HR_SPAWN | 1u << HR_BEGIN)

#define ACQUIRES (1u << HR_LOCK | 1u << HR_READ_LOCK | 1u << HR_BARRIER_LEAVE | 1u << HR_ACQUIRE | 1u << HR_JOIN | 1u << HR_BEGIN)

void hr_record_event(struct hr_context *cx, const struct hr_via *via, uint64_t object, uint64_t arg)
{
	if (!cx->muted.stopped && !hr_stopped)
		record_ticket(cx, point_of_via(cx, via)->id, object, arg, stripe_of(object));
}

void hr_record_sync(struct hr_context *cx, const struct hr_via *via, uint64_t object, uint64_t arg)
{
	if (hr_is_scheduled())
		hr_log_sync(cx, via, object, arg);
	if (!still_recording(cx, via->kind))
		return;
	record_ticket(cx, point_of_via(cx, via)->id, object, arg, stripe_of(object));
	if (RELEASES >> via->kind & 1)
		hr_new_epoch(cx);
	if (unlikely(hr_has_budget()) && has_atomics && ACQUIRES >> via->kind & 1)
		hr_relay_unseen(cx);
}

/* An acquire must come after a plain store that it has seen, which has only a date. */
static inline void date_acquire(struct hr_context *cx)
{
	reserve(cx, 4);
	if (unlikely(!has_atomics))
		has_atomics = true;
	if (likely(!hr_sends_packets))
		hr_close_stretch(cx);
}

void hr_record_ordered(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t arg)
{
	if (!still_recording(cx, probe->kind))
		return;
	if (unlikely(hr_has_budget()))
		(probe->kind == HR_READ ? hr_acquire_unseen_stores : hr_release_to_unseen_loads)(cx);
	uint16_t point = point_of_probe(cx, probe, probe->kind)->id;
	if (probe->kind == HR_READ)
		date_acquire(cx);
	record_ticket(cx, point, addr, arg, stripe_of(addr));
	if (unlikely(hr_has_budget()) && probe->kind == HR_READ)
		hr_relay_unseen(cx);
}

void hr_begin_atomic(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, bool acquires)
{
	if (!still_recording(cx, HR_ATOMIC_BEGIN))
		return;
	if (unlikely(hr_has_budget()))
		hr_release_to_unseen_loads(cx);
	if (unlikely(!has_atomics))
		has_atomics = true;
	uint64_t stripe = stripe_of(addr);
	cx->scratch.ticket_sum = ~record_ticket(cx, point_of_probe(cx, probe, HR_ATOMIC_BEGIN)->id, addr, acquires, stripe);
	cx->scratch.tickets = &hr_process->tickets[stripe].next;
	hr_count_release(cx, addr);
	hr_new_epoch(cx);
}

void hr_end_atomic(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr)
{
	if (!still_recording(cx, HR_ATOMIC_END))
		return;
	uint16_t point = point_of_probe(cx, probe, HR_ATOMIC_END)->id;
	date_acquire(cx);
	record_ticket(cx, point, addr, 0, stripe_of(addr));
	if (unlikely(hr_has_budget())) {
		hr_acquire_unseen_stores(cx);
		hr_relay_unseen(cx);
	}
}

void hr_record_offer(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t pointer)
{
	if (still_recording(cx, HR_OFFER))
		record_ticket(cx, point_of_probe(cx, probe, HR_OFFER)->id, addr, pointer, stripe_of(addr));
}

void hr_sync(struct hr_context *cx, const struct hr_via *via, const void *object, uint64_t arg)
{
	if (!cx || cx->muted.inside || cx->muted.stopped)
		return;
	hr_enter(cx);
	hr_record_sync(cx, via, (uint64_t)object, arg);
	hr_leave(cx);
}

/* The read goes past the filter, which the release is about to empty. */
void hr_release_object(struct hr_context *cx, const struct hr_via *reads, const struct hr_via *via, const void *object)
{
	if (!cx || cx->muted.inside || cx->muted.stopped)
		return;
	hr_enter(cx);
	if (!cx->muted.any)
		record_access(cx, point_of_via(cx, reads), (uint64_t)object, reads->size, true);
	hr_record_sync(cx, via, (uint64_t)object, 0);
	hr_leave(cx);
}

static void order_regions(struct hr_context *cx, uint64_t first, uint64_t last)
{
	for (uint64_t region = first + 1; region <= last && region < first + HEAP_STRIPES; region++)
		record_ticket(cx, point_of_via(cx, VIA(ORDER, ""))->id, 0, 0, region % HEAP_STRIPES);
}

/* Memory that changes hands takes a ticket in each region of its extent, so
 * that the old owner's accesses are analysed before the new owner's. */
void hr_record_memory(struct hr_context *cx, const struct hr_via *via, uint64_t addr, uint64_t size, uint64_t extent)
{
	if (!still_recording(cx, via->kind))
		return;
	/* Freeing is a write, and quiet code has no stack to report it with. */
	if (unlikely(cx->muted.quiet) && via->kind == HR_FREE)
		via = VIA(ORDER, "");
	uint64_t first = addr >> REGION_SHIFT, last = (addr + extent) >> REGION_SHIFT;
	if (unlikely(hr_one_heap_stripe))
		first = last = 0;
	bool gives_up = via->kind == HR_FREE || via->kind == HR_ORDER;
	if (unlikely(last > first) && !gives_up)
		order_regions(cx, first, last);
	record_ticket(cx, point_of_via(cx, via)->id, addr, size, first % HEAP_STRIPES);
	if (unlikely(last > first) && gives_up)
		order_regions(cx, first, last);
	if (via->kind == HR_ALLOC)
		cx->newest_block = addr;
	if (gives_up)
		cx->freed = true;
	else if (via->kind != HR_ALLOC)
		hr_new_epoch(cx);
	else if (cx->freed || hr_allocator_is_traced)
		hr_unmark(cx, addr, size);
}

void hr_memory(struct hr_context *cx, const struct hr_via *via, const void *addr, uint64_t size, uint64_t extent)
{
	if (!cx || cx->muted.inside || cx->muted.stopped)
		return;
	hr_enter(cx);
	hr_record_memory(cx, via, (uint64_t)addr, size, extent);
	hr_leave(cx);
}
