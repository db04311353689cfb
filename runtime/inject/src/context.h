/* A thread's context, which %gs points at. Probes address it by constant
 * offsets; layout.S exports those that the rewriter needs. */
#ifndef HR_CONTEXT_H
#define HR_CONTEXT_H

#include "format.h"

#define CX_OWNER 0
#define CX_SELF 8
#define CX_EPOCH 16
#define CX_TOP 24
#define CX_BUSY 26
#define CX_DEFERRING 27
#define CX_MUTED 28
#define CX_QUIET 30
#define CX_GENERATION 32
#define CX_MARK_MASK 36
#define CX_POINT_MASK 40
#define CX_IDLE_MISSES 44
#define CX_SPLITS_GROUP 46
#define CX_RUN_EPOCH 48
#define CX_CURSOR 56
#define CX_LIMIT 64
#define CX_ARGS 72
#define CX_SPILLS 104
#define CX_JUMP 152
#define CX_COUNT 160
#define CX_VECTOR 176
#define CX_LOOPS 240
#define CX_TICKETS 496
#define CX_TICKET_SUM 504
#define CX_ROUTINES 512
#define CX_BYTES 960
#define CX_PREFIXES 2496
#define CX_QUIET_OWNER 2760
#define CX_COUNTDOWN 2768
#define CX_CHECKS 2772

#define HR_LOOP_SLOTS 32

/* The shadow stack. Its index has 16 bits and wraps, so it needs no check. The
 * push that wraps it lands one past the end, and so leaves a sign. */
#define HR_FRAMES 65536
#define CX_FRAME_CALLS 0x1000
#define CX_FRAME_STACKS (CX_FRAME_CALLS + 8 * HR_FRAMES + 0x800)

/* From here on, fork leaves zeros in the child. */
#define CX_WIPED 0x110000

/* The distance from CX_NO_ENDING to the open chunk's struct hr_ending. */
#define CX_ENDING_PLACE CX_WIPED
#define CX_NO_ENDING (CX_WIPED + 8)

#define CX_POLLS (CX_WIPED + 0x100)
#define HR_FLAG_BITS 14

/* How much of its share of offers each store has used. The sign bit means all. */
#define CX_OFFERS (CX_WIPED + 0x1000)
#define HR_OFFER_SLOTS 4096

#define HR_MIN_POINTS 256
#define HR_MAX_POINTS 32768
#define CX_POINTS (CX_OFFERS + 4 * HR_OFFER_SLOTS)
#define POINT_KEY 0
#define POINT_NEXT 8
#define POINT_RUN 16
#define POINT_GENERATION 24
#define POINT_ID 28
#define POINT_HASH 0x61c88647

/* The first-touch filter has three direct-mapped tables. Their tags are whole
 * addresses plus an epoch, so eviction only repeats a record, and a release
 * empties them with one addition.
 *
 * Fixed: for accesses to a known address, one table for each size class
 * (1 << class bytes) and for reads and writes. The rewriter chooses the slot.
 * Runs: struct hr_run, for long ranges.
 * Marks: struct hr_mark, for all else. */
#define HR_CLASSES 7
#define HR_FIXED_SLOTS 1024
#define HR_RUNS 8192
#define HR_GRANULE 32
#define HR_LONGEST_SWEEP 128
#define HR_MAX_STRIDE (1 << 24)
#define HR_MIN_MARKS 2048
#define HR_MAX_MARKS 262144
#define CX_FILTER (CX_POINTS + 32 * HR_MAX_POINTS)
#define CX_FIXED(class, writes) (CX_FILTER + (2 * (class) + (writes)) * 8 * HR_FIXED_SLOTS)
#define CX_RUNS CX_FIXED(HR_CLASSES, 0)
/* A large table of marks has huge pages, so this is aligned to one in memory. */
#define CX_HUGE (CX_RUNS + 16 * HR_RUNS)
#define HR_HUGE_PAGE 0x200000
/* The skew keeps a mark out of the cache set of the memory that it describes. */
#define CX_MARKS (CX_HUGE + 0x840)
#define CX_END ((CX_MARKS + HR_GRANULE * HR_MAX_MARKS + 0xfff) & ~0xfff)
#define MARK_UNSEEN(writes) (8 + 8 * (writes))
#define MARK_RECORD 24
#define RUN_LENGTH 8
#define RUN_SHAPE 12

#ifndef __ASSEMBLER__
#include <stddef.h>

/* A point is a place in the code together with the stack that led to it. */
struct hr_point {
	uint64_t key;        /* place << 16 | the caller's point */
	uint64_t next;       /* the address after the last one recorded here */
	uint64_t *run;       /* the size word of the record that may still grow */
	uint32_t generation; /* in which that record was written */
	uint16_t id;
};

/* A mark serves the accesses that start in one granule of memory. Its bits cover
 * that granule and the next, so that no access has to look at two marks. */
struct hr_mark {
	uint64_t tag;       /* minus the sum of the granule's address and the epoch */
	uint64_t unseen[2]; /* a bit for each byte not yet read, and not yet written */
	/* The last record that SCATTER made or grew here: generation << 32 | point << 16 | the low bits of its address. */
	uint64_t record;
};
_Static_assert(sizeof(struct hr_mark) == HR_GRANULE, "an address masks to its mark's offset");

/* A run hides later ones of its shape that start where it does and are no longer. */
struct hr_run {
	uint64_t tag; /* the first address plus run_epoch */
	uint32_t length;
	int32_t shape; /* stride << 7 | (size - 1) << 1 | writes */
};

/* What probes keep between instructions. A signal handler must put it back. */
struct hr_scratch {
	uint64_t args[4];
	uint64_t spills[6];
	uint64_t jump;
	uint64_t count;  /* rcx before a repeated comparison */
	uint64_t atomic; /* the address of the locked instruction under way */
	uint64_t vector[8];
	uint64_t loops[HR_LOOP_SLOTS];
	/* The counter that the locked instruction took a ticket from, and what adds up to 0 with it until another is taken. */
	const uint32_t *tickets;
	uint32_t ticket_sum;
};

/* Accesses are recorded only while all of these are zero. */
union hr_muted {
	struct {
		uint8_t alone;   /* the process has no other thread yet, so nothing can race */
		uint8_t stopped; /* nothing at all is recorded */
		uint8_t quiet;   /* only synchronisation is: under a budget, or for the scheduler */
		uint8_t inside;  /* depth of calls into the allocator */
	};
	uint32_t any;
};

/* A thread's part in budget mode. */
struct hr_pace {
	uint64_t quiet_owner; /* the context's owner while it is quiet, else 0 */
	int32_t countdown;    /* turns of quiet loops until the next tick */
	int32_t checks;       /* that traced code may still pass */
	int32_t steps;        /* the checks that it was given, and its events since */
	int32_t pieces;       /* of a burst, still to come */
	uint8_t is_warm;      /* it is traced for a spot that is kept although it runs often */
	uint32_t period, events;
	uint32_t window, burst, heard[2]; /* the latest that it knows of */
	uint64_t ticked_at, traced_since, cost_of_entering, timed_since;
	uint64_t owed, owed_for_sync, traced;
};

/* A thread's part under the scheduler. It counts the turns of loops in its struct hr_pace. */
struct hr_turn {
	uint32_t seat; /* from 1 */
	volatile uint8_t is_holding;
	uint32_t repeats, patience, atomics;
	uint64_t polled, value;
};

#define HR_RING_CHUNKS 32
#define HR_ONCE_DEPTH 16

struct hr_context {
	uint64_t owner; /* the thread's pthread_t, which is also at %fs:0 */
	struct hr_context *self;
	uint64_t epoch; /* count of releases << 48, never 0 */
	uint16_t top;
	volatile uint8_t busy;      /* a record is half written: signals must wait */
	volatile uint8_t deferring; /* one is waiting */
	union hr_muted muted;
	uint32_t generation; /* changes when open runs close; never 0 */
	uint32_t mark_mask, point_mask; /* turn an address or a hash into an offset in the table */
	uint16_t idle_misses;           /* those that recorded nothing */
	uint8_t splits_group;           /* there has been a release since a group was last marked */
	uint64_t run_epoch;             /* also changes when freed memory is reused */
	uint64_t *cursor, *limit; /* a record of up to three words may start below limit */
	struct hr_scratch scratch;
	uint64_t routines[56]; /* what probes call */
	uint64_t bytes[HR_CLASSES - 1][HR_GRANULE]; /* the bits of an access, by class and offset */
	uint64_t prefixes[HR_GRANULE + 1];          /* those of so many bytes */
	struct hr_pace pace;
	struct hr_turn turn;

	/* The stream. It outlives the thread. */
	struct hr_chunk *chunk;
	uint64_t *clock; /* of the open stretch */
	uint32_t stream, sequence;
	uint32_t spare, era; /* in a file: a chunk to use again, and when the points were last restated */
	struct {
		struct hr_chunk *chunk;
		uint32_t serial;
	} ring[HR_RING_CHUNKS];
	uint32_t next_point;
	uint8_t exhaustions; /* of points */
	uint64_t epoch_at_chunk;
	struct hr_context *next_ended, *next_of_all;

	/* The thread. */
	uint64_t deferred; /* signals blocked until the record is whole */
	uint32_t number;
	int tid;
	uint8_t ended, registered, freed, has_runs, loading, end_rounds, once_depth, has_start_mask;
	uint64_t stack, stack_size;
	uint64_t newest_block; /* until it has been offered */
	void *(*start)(void *);
	void *start_arg;
	uint64_t start_mask;
	void *wait_cond, *wait_mutex;
	struct {
		void *control;
		void (*routine)(void);
	} once[HR_ONCE_DEPTH];
};

#define PINNED(field, offset) _Static_assert(offsetof(struct hr_context, field) == (offset), #field)
PINNED(owner, CX_OWNER);
PINNED(self, CX_SELF);
PINNED(epoch, CX_EPOCH);
PINNED(top, CX_TOP);
PINNED(busy, CX_BUSY);
PINNED(deferring, CX_DEFERRING);
PINNED(muted, CX_MUTED);
PINNED(muted.quiet, CX_QUIET);
PINNED(pace.quiet_owner, CX_QUIET_OWNER);
PINNED(pace.countdown, CX_COUNTDOWN);
PINNED(pace.checks, CX_CHECKS);
PINNED(generation, CX_GENERATION);
PINNED(mark_mask, CX_MARK_MASK);
PINNED(point_mask, CX_POINT_MASK);
PINNED(idle_misses, CX_IDLE_MISSES);
PINNED(splits_group, CX_SPLITS_GROUP);
PINNED(run_epoch, CX_RUN_EPOCH);
PINNED(bytes, CX_BYTES);
PINNED(prefixes, CX_PREFIXES);
PINNED(cursor, CX_CURSOR);
PINNED(limit, CX_LIMIT);
PINNED(scratch.args, CX_ARGS);
PINNED(scratch.spills, CX_SPILLS);
PINNED(scratch.jump, CX_JUMP);
PINNED(scratch.count, CX_COUNT);
PINNED(scratch.vector, CX_VECTOR);
PINNED(scratch.loops, CX_LOOPS);
PINNED(scratch.tickets, CX_TICKETS);
PINNED(scratch.ticket_sum, CX_TICKET_SUM);
PINNED(routines, CX_ROUTINES);
_Static_assert(sizeof(struct hr_context) <= CX_FRAME_CALLS, "the context's head is one page");
_Static_assert(sizeof(struct hr_point) == 32 && offsetof(struct hr_point, id) == POINT_ID, "probe.S must agree");

/* Where records go that are not to be kept. */
#define CX_DISCARD (CX_FRAME_STACKS + 8 * HR_FRAMES + 0x800)
#define HR_DISCARD_WORDS ((CX_WIPED - CX_DISCARD) / 8)

/* Each frame is the address of a call in the original code, with its point in
 * the top 16 bits once it has one, and the stack pointer at that call. */
#define HR_FRAME_POINT_SHIFT 48
#define HR_FRAME_CALL_MASK ((1ull << HR_FRAME_POINT_SHIFT) - 1)
static inline uint64_t *hr_frame_calls(struct hr_context *cx) { return (uint64_t *)((char *)cx + CX_FRAME_CALLS); }
static inline uint64_t *hr_frame_stacks(struct hr_context *cx) { return (uint64_t *)((char *)cx + CX_FRAME_STACKS); }
static inline uint64_t *hr_ending_place(struct hr_context *cx) { return (uint64_t *)((char *)cx + CX_ENDING_PLACE); }
static inline struct hr_ending *hr_ending(struct hr_context *cx) { return (struct hr_ending *)((uint64_t)cx + CX_NO_ENDING + *hr_ending_place(cx)); }
static inline struct hr_point *hr_points(struct hr_context *cx) { return (struct hr_point *)((char *)cx + CX_POINTS); }
static inline size_t hr_point_count(const struct hr_context *cx) { return cx->point_mask / sizeof(struct hr_point) + 1; }
#endif
#endif
