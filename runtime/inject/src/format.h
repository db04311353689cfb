/* The trace format. docs/trace-format.md describes it; decoder reads it.
 *
 * A trace is an arena: a header, then fixed-size chunks. A deployed
 * binary maps it from a file and `hardrace run` from shared memory. A stream is
 * a chain of chunks with one writer at a time: a thread, and after it has died
 * whichever new thread takes over its context. */
#ifndef HR_FORMAT_H
#define HR_FORMAT_H

#define HR_CHAIN_VERSION 1 /* of shared memory, whose chunks are linked */
#define HR_RING_VERSION 2  /* of files, whose chunks are found by their headers */
#define HR_EVICTION_MARK "evicted" /* a file in a folder from which traces were removed */
#define HR_MAGIC 0x6563617264726168 /* "hardrace" */
#define HR_HEADER_SIZE 65536 /* keeps chunks aligned, which halves the cost of writing them */
#define HR_CHUNK_SIZE 65536
#define HR_CHUNK_HEADER_SIZE 64

/* A record starts with one word: address << 17 | flags | point. A zero word
 * follows the last record of a chunk, and a record's first word is stored last,
 * so a killed writer leaves only whole records. */
#define HR_ADDRESS_SHIFT 17
#define HR_POINT_MASK 0x7fff
#define HR_HAS_TICKET 0x8000 /* next word: ticket | stripe << 32 | small argument << 48 */
#define HR_HAS_SIZE 0x10000  /* last word: byte count, or an argument above 65535 */

/* The size word of an access is stride << 40 | count. With stride 0, count is
 * that of the bytes touched. Otherwise it is that of accesses, from 1 to 65536,
 * each of the point's own size, at address, address + stride and so on upwards. */

/* Tickets count from 0 in each stripe of each process, and wrap at 2^32. */
#define HR_STRIPES 4096

/* Point 0 marks a note: first word = type << 17 | payload words << 32. */
#define HR_NOTE_DEFINE 1
#define HR_NOTE_MODULE 2
#define HR_NOTE_ERA 32
#define HR_NOTE_RESTATE 33

/* Under `hardrace run`, the collector's command is here in the arena's header. */
#define HR_COMMAND_OFFSET 4096

/* The root of every stack. It is never defined. */
#define HR_ROOT_POINT 1

/* A clock is the word time << 17 | HR_ROOT_POINT. One starts each chunk and
 * follows each ticket, and so opens a stretch of records. Its time is filled in
 * when the stretch ends, and may stay 0 if that is empty. Times are those of the
 * time stamp counter, in steps of 1 << HR_CLOCK_SHIFT. */
#define HR_CLOCK_SHIFT 6

#ifndef __ASSEMBLER__
#include <stdint.h>

/* What a point does. trace.Kind gives the meaning of address and argument. */
enum hr_kind {
	HR_CALL,
	HR_READ,
	HR_WRITE,
	HR_UPDATE,
	HR_ATOMIC_BEGIN,
	HR_ATOMIC_END,
	HR_LOCK,
	HR_READ_LOCK,
	HR_UNLOCK,
	HR_COND_WAIT,
	HR_COND_WAKE,
	HR_COND_SIGNAL,
	HR_BARRIER_INIT,
	HR_BARRIER_ARRIVE,
	HR_BARRIER_LEAVE,
	HR_RELEASE,
	HR_ACQUIRE,
	HR_FORGET,
	HR_SPAWN,
	HR_BEGIN,
	HR_END,
	HR_JOIN,
	HR_DETACH,
	HR_ALLOC,
	HR_FREE,
	HR_MAP,
	HR_STACK,
	HR_ORDER,
	HR_OFFER,
	HR_RESUME,
	HR_ACCOUNT,
	HR_BLOCKS,
};

/* What an HR_ACCOUNT adds to. */
enum hr_measure { HR_ELAPSED, HR_ALLOWED, HR_SPENT, HR_WATCHED, HR_TRACED, HR_BURSTS, HR_HOT_SPOTS, HR_MEASURES };

/* An access with a ticket is an ordered move. internal/trace explains its argument. */
enum { HR_MOVE_IS_FLAG = 1, HR_MOVE_LEARNS = 2, HR_MOVE_SAW_ONE = 4, HR_MOVE_SAW_POINTER = 8, HR_MOVE_STORER_SHIFT = 4 };

/* These notes occur only among PTWRITE payloads, where HR_MAGIC begins a process.
 * The last two have a payload: the address of a fiber's context. */
enum hr_state {
	HR_HAS_THREADS = 3,
	HR_WENT_INSIDE, /* an allocator */
	HR_CAME_OUT,
	HR_HANDLER_BEGINS,
	HR_HANDLER_ENDS,
	HR_EXITS,
	HR_FIBER_LEFT,
	HR_FIBER_RESUMED,
};

/* Why recording stopped early. */
enum hr_stop { HR_RECORDING, HR_STOP_CAP, HR_STOP_STORAGE, HR_STOP_READER, HR_STOP_MEMORY };

struct hr_arena {
	uint64_t magic;
	uint32_t version;
	uint32_t capacity;  /* chunks that the mapping can hold */
	uint32_t chunks;    /* chunks handed out so far; chunk n (from 1) is the nth */
	uint32_t stopped;   /* enum hr_stop */
	uint32_t processes; /* numbers the processes that write here, from 1 */
	uint32_t serials;   /* numbers each use of a chunk; 0 is skipped */
	uint32_t reader;    /* pid of the live reader, or 0 for a file */
	uint32_t doorbell;  /* futex: a writer adds 1 and wakes the reader before its ring fills */
	uint32_t announced; /* stack, through link, of first chunks the reader has not taken */
	uint32_t streams;   /* that have been started, in all processes */
	uint64_t free; /* stack, through link, of consumed chunks: changes << 32 | chunk */
	uint32_t consumed; /* a file's reader has no more use for chunks finished up to this serial */
	uint32_t dropped;  /* chunks that were reused before that */
	uint64_t started;  /* seconds since 1970 */
	char host[64];
};

/* What it means if the stream ends here. A loop's accesses are recorded only
 * when it ends. Those of a thread that is still in one when the process exits are
 * no loss, since it might as well not have started the loop. */
struct hr_ending {
	uint8_t in_loop;
	uint8_t has_exited;  /* this thread has called exit */
	uint16_t loops_left; /* for signal handlers that have not returned */
};

struct hr_chunk {
	uint32_t serial;   /* futex: stored last by the writer, zeroed by a live reader when done */
	uint32_t process;  /* from hr_arena.processes */
	uint32_t pid;
	uint32_t stream;   /* within the process, from 0 */
	uint32_t sequence; /* within the stream, from 0 */
	uint32_t commit;   /* bytes of records that are final; after them, runs may still grow */
	uint32_t next;     /* the stream's next chunk, or in a file the serial at which this one was finished; once set, commit covers every record */
	uint32_t link;
	uint32_t waiting; /* a writer sleeps on serial */
	struct hr_ending ending;
	/* The rest is for files. */
	uint32_t era;   /* in which the stream's previous chunk was finished */
	uint32_t opens; /* the era whose note is here, or 0 */
	uint32_t tag;   /* a hash of process, pid, stream, sequence and era */
	uint32_t reserved;
	uint64_t checksum; /* hash << 32 | bytes of records that it covers */
	uint64_t words[];
};
_Static_assert(sizeof(struct hr_chunk) == HR_CHUNK_HEADER_SIZE, "the decoder must agree");

/* HR_NOTE_DEFINE names a point for the rest of its stream, or until it is
 * defined again. The point of a library call has module 0 and no offset: its
 * caller is the place, and the function's name follows, padded with NULs. */
struct hr_define {
	uint16_t point, caller;
	uint8_t kind; /* enum hr_kind */
	uint8_t size; /* bytes that one access touches; 0 if every record says */
	uint16_t module;
	uint64_t offset; /* link-time address in the original module */
};

/* HR_NOTE_ERA opens an era. The notes of all modules follow it. */
struct hr_era_note {
	uint32_t era;
	uint32_t serial; /* the latest before the era */
	uint32_t tickets[HR_STRIPES];
};

/* After HR_NOTE_RESTATE, a stream uses no point that was defined before it. */
struct hr_restate_note {
	uint32_t era, thread;
	uint64_t window; /* that of the thread's last HR_RESUME */
};

/* HR_NOTE_MODULE numbers a module (from 1) for the whole process. The path it
 * was loaded from follows, then its trace.Manifest as JSON if it is traced,
 * then padding. Module 1 is the executable. One whose end is 0 is a program
 * that the process started. */
struct hr_module_note {
	uint64_t base, start, end;
	uint16_t module, path_size;
	uint32_t manifest_size;
};
#endif
#endif
