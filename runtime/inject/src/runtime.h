/* The runtime that is copied into a traced executable.
 *
 * It may be entered between any two instructions of the program, and before
 * anything is relocated. So it has no relocations, touches no vector register,
 * leaves errno alone, and calls libc only through REAL, from wrappers and when
 * a thread or module is first met. */
#ifndef HR_RUNTIME_H
#define HR_RUNTIME_H

#include "context.h"
#include "system.h"

#include <pthread.h>
#include <signal.h>

#pragma GCC visibility push(hidden)

/* The rewriter fills this in. Offsets count from the structure's own address. */
struct hr_config {
	int64_t header;   /* the executable's ELF header */
	int64_t module;   /* its struct hr_traced_module */
	int64_t original; /* the path that this copy stands in for under `hardrace run`; 0 if none */
	int64_t is_static;
	int64_t collector; /* the path of the hardrace command; 0 unless the backend is PTWRITE */
	uint64_t budget;   /* in millionths; 0 unless functions have quiet copies */
	uint64_t is_scheduled; /* it was rewritten for the scheduler */
};
extern struct hr_config hr_config;
#define CONFIGURED(field) ((void *)((uintptr_t)&hr_config + hr_config.field))

/* Each rewritten module has one in its data. Libraries export it. */
struct hr_traced_module {
	uint32_t ready; /* the runtime knows the module, and %fs and %gs can be read */
	uint32_t manifest_size;
	uint64_t attach; /* the address of hr_attach, in a library */
	uint64_t bound;  /* what a library gets when it asks for pthread_create */
	/* For PTWRITE. Offsets count from this structure, and each gate's from the text. */
	uint32_t text, gates, gate_count, sites, sites_size;
	char site_map[36]; /* its name */
	/* For a budget: struct hr_spot and struct hr_call, each by address. */
	uint32_t spots, spot_count, calls, call_count, is_armed;
	char manifest[]; /* followed by the path of the original */
};

/* A place that is polled. One that loses its slot is learnt again. */
struct hr_flag {
	uint64_t addr;
	uint32_t releases;
	uint32_t unheard; /* releases since the last poll */
};

/* The controller of budget mode. Whoever has set is_governed may change what is not atomic. */
struct hr_budget {
	uint32_t burst; /* threads that see it change take one */
	bool is_governed;
	int64_t credit, floor; /* the window may close when one is below the other */
	int64_t warmth;        /* what keeping warm spots has lately cost beyond its share */
	int64_t strain;        /* what synchronisation has lately cost beyond its share */
	uint64_t width;        /* how many threads are busy, in sixteenths */
	uint64_t governed_at, cold_burst_at;
	uint64_t accounted_at, account_every, accounted_wall, accounted_cpu;
	uint64_t measures[HR_MEASURES];
} __attribute__((aligned(64)));

/* What a process knows of its chunks in a file. The storage lock guards it. */
struct hr_ring {
	uint32_t era, era_of_chunks, chunks_in_era, state;
	uint32_t oldest, newest, length; /* the queue of finished chunks */
	uint32_t holes;                  /* a stack of chunks that have no storage */
	uint32_t held;                   /* those that have */
	uint32_t searched_in;            /* 1 more than the era in which the folder had nothing to evict */
	bool cannot_shrink;
	struct {
		uint32_t next, finished;
	} *slots; /* by chunk number */
	struct hr_era_note note;
};

/* State that a forked child starts afresh: the kernel zeroes it. */
struct hr_process {
	struct hr_flag flags[1 << HR_FLAG_BITS]; /* first, for probe.S */
	bool begun, has_threads;
	uint32_t number, pid;
	uint32_t streams, threads;
	uint32_t marks; /* beyond the minimum, in all contexts */
	hr_lock storage_lock, thread_lock, module_lock;
	struct hr_context *contexts, *first_ended, *last_ended;
	struct hr_ring ring;
	struct hr_registration *registry[4096], *spare_registrations;
	struct hr_budget budget;
	struct hr_control *control; /* NULL unless a scheduler is in charge */
	struct {
		uint32_t next;
	} __attribute__((aligned(64))) tickets[HR_STRIPES];
};
extern struct hr_process *hr_process;
extern bool hr_started; /* libc is usable and the main thread has a context */
extern bool hr_stopped; /* for good */

#include "budget.h"

/* start.c */
void hr_begin_process(struct hr_context *cx);
__attribute__((noreturn)) void hr_die(void);

/* wrap_heap.c */
void hr_learn_allocator(void);

/* thread.c and registry.c */
void hr_adopt(void);
void hr_expect_threads(void);
struct hr_context *hr_new_context(void);
void hr_watch_for_end(struct hr_context *cx);
struct hr_context *hr_take_context(void);
void hr_give_back_context(struct hr_context *cx);
void hr_begin_thread(struct hr_context *cx, bool is_expected);
void hr_end_thread(struct hr_context *cx);
bool hr_ends_by_itself(void);
void hr_register(struct hr_context *cx, uint32_t number, const uint64_t *handle);
uint32_t hr_number_of(uint64_t handle);
void hr_unregister(uint64_t handle, uint32_t number);
#define HR_NO_THREAD UINT32_MAX
/* What a call that makes glibc start a thread releases, and that thread acquires. */
extern char hr_library_threads;

static inline uint64_t hr_handle(void)
{
	uint64_t handle;
	__asm__("mov %%fs:0, %0" : "=r"(handle));
	return handle;
}

/* The context behind %gs. A new thread has its creator's until hr_adopt. */
static inline struct hr_context *hr_current(void)
{
	struct hr_context *cx;
	__asm__ volatile("mov %%gs:%c1, %0" : "=r"(cx) : "i"(CX_SELF));
	return cx;
}

/* The calling thread's context, for code that no entry check precedes. It is
 * NULL until the runtime has started. */
static inline struct hr_context *hr_thread(void)
{
	if (unlikely(!hr_started))
		return NULL;
	if (unlikely(hr_current()->owner != hr_handle()))
		hr_adopt();
	return hr_current();
}

/* wrap_thread.c */
int hr_wrap_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* wrap_process.c */
const char *hr_original_path(void);

/* wrap_signal.c */
void hr_resume_signals(void);

static inline void hr_enter(struct hr_context *cx)
{
	cx->busy = 1;
	barrier();
	if (unlikely(!hr_process->begun))
		hr_begin_process(cx);
}

static inline void hr_leave(struct hr_context *cx)
{
	barrier();
	cx->busy = 0;
	if (unlikely(cx->deferring))
		hr_resume_signals();
}

/* record.c. A struct hr_via is the place of an event inside a library function. */
struct hr_via {
	uint8_t kind;
	uint8_t size; /* of its accesses, or 0 if that varies */
	char name[31];
};
#define SIZED_VIA(kind, name, size) ({ static const struct hr_via via_ = {HR_##kind, size, name}; &via_; })
#define VIA(kind, name) SIZED_VIA(kind, name, 0)

#include "schedule.h"

/* The nop after a probe's call. */
struct __attribute__((packed)) hr_probe {
	uint8_t opcode[3];
	uint8_t size_less_one : 6, kind : 2; /* kind 0 is a locked instruction */
	int32_t place;                       /* of the original instruction, from the nop's end */
};

/* Returns the context, busy, if accesses are being recorded. A forked child finds
 * out that it is alone only on entering. */
static inline struct hr_context *hr_begin_probe(void)
{
	struct hr_context *cx = hr_current();
	if (cx->muted.any)
		return NULL;
	hr_enter(cx);
	if (likely(!cx->muted.any))
		return cx;
	hr_leave(cx);
	return NULL;
}

static inline bool hr_is_muted_but_for_quiet(const struct hr_context *cx) { return cx->muted.any & ~(union hr_muted){.quiet = UINT8_MAX}.any; }

/* The same for a probe that quiet code has too. */
static inline struct hr_context *hr_begin_ordered_probe(void)
{
	struct hr_context *cx = hr_current();
	if (hr_is_muted_but_for_quiet(cx))
		return NULL;
	hr_enter(cx);
	if (likely(!hr_is_muted_but_for_quiet(cx)))
		return cx;
	hr_leave(cx);
	return NULL;
}

static inline uint64_t hr_size_of(const struct hr_probe *probe) { return probe->size_less_one + 1u; }

/* probe.c */
void hr_probe_poll(const struct hr_probe *probe);
void hr_record_range(const struct hr_probe *probe, uint64_t addr, uint64_t size);

/* These take a context that may be NULL or muted, and do their own hr_enter. */
void hr_sync(struct hr_context *cx, const struct hr_via *via, const void *object, uint64_t arg);
void hr_release_object(struct hr_context *cx, const struct hr_via *reads, const struct hr_via *via, const void *object);
void hr_memory(struct hr_context *cx, const struct hr_via *via, const void *addr, uint64_t size, uint64_t extent);
void hr_touch(struct hr_context *cx, const struct hr_via *via, const void *addr, uint64_t size);
static inline bool hr_records_accesses(struct hr_context *cx) { return cx && !cx->muted.any; }

/* These are called while busy. */
void hr_record_event(struct hr_context *cx, const struct hr_via *via, uint64_t object, uint64_t arg); /* even in a gap */
void hr_record_sync(struct hr_context *cx, const struct hr_via *via, uint64_t object, uint64_t arg);
void hr_record_memory(struct hr_context *cx, const struct hr_via *via, uint64_t addr, uint64_t size, uint64_t extent);
void hr_record_probe(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t size);
void hr_record_strided(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t stride, uint64_t count);
void hr_begin_atomic(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, bool acquires);
void hr_end_atomic(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr);
void hr_record_ordered(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t arg);
void hr_record_offer(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t pointer);
void hr_record_note(struct hr_context *cx, unsigned type, const void *payload, size_t size);
void hr_close_runs(struct hr_context *cx);
void hr_open_stretch(struct hr_context *cx);
void hr_close_stretch(struct hr_context *cx);
void hr_hide_points(struct hr_context *cx);
void hr_forget_points(struct hr_context *cx);
/* Set if the sizes of freed blocks are unknown, so that all memory must share one stripe. */
extern bool hr_one_heap_stripe;
/* Set if the allocator's own code leaves marks in the filter. */
extern bool hr_allocator_is_traced;

/* flags.c. These are called while busy. */
extern bool hr_has_flags;
uint64_t hr_value_at(uint64_t addr, unsigned size);
void hr_poll_flag(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr);
void hr_release_flag(struct hr_context *cx, const struct hr_probe *probe, uint64_t addr, uint64_t arg);
void hr_count_release(struct hr_context *cx, uint64_t addr);

static inline bool hr_looks_like_pointer(uint64_t value) { return value >> 22 && !(value >> 47); }

/* offer.c */
void hr_renew_offers(struct hr_context *cx);

/* filter.c. The questions also mark what they ask about. */
void hr_start_filter(struct hr_context *cx);
void hr_grow_filter(struct hr_context *cx);
void hr_new_epoch(struct hr_context *cx);
void hr_unmark(struct hr_context *cx, uint64_t addr, uint64_t size);
bool hr_unmark_store(struct hr_context *cx, uint64_t addr, unsigned size, bool is_global);
bool hr_is_first_touch(struct hr_context *cx, uint64_t addr, uint64_t size, bool writes);
bool hr_is_first_stride(struct hr_context *cx, uint64_t addr, uint64_t size, uint64_t stride, uint64_t count, bool writes);
bool hr_is_new_run(struct hr_context *cx, uint64_t addr, uint64_t length, int32_t shape);

/* arena.c */
void hr_configure_trace(char **environment, const char *program, bool secure);
void hr_open_trace(void);
void hr_next_chunk(struct hr_context *cx);
void hr_show_ending(struct hr_context *cx);
void hr_discard(struct hr_context *cx);
void hr_stop(enum hr_stop why);
void hr_prepare_to_lose_access(void);
uint32_t hr_latest_serial(void);

const char *hr_variable(char **environment, const char *name_and_equals);

/* packets.c. While hr_sends_packets, records go out by ptwrite and no chunk is used. */
extern bool hr_sends_packets;
void hr_choose_backend(char **environment, const char *command);
void hr_open_gates(const struct hr_traced_module *module);
void hr_send_word(uint64_t word);
void hr_send_record(uint64_t first, const uint64_t *rest, size_t count);

/* Tells the decoder of something that software probes would find in the context. */
static inline void hr_tell(enum hr_state state)
{
	if (unlikely(hr_sends_packets))
		hr_send_word((uint64_t)state << HR_ADDRESS_SHIFT);
}

/* reader.c */
struct hr_arena *hr_find_reader(void);
bool hr_reader_is_gone(const struct hr_arena *arena);

/* folder.c */
bool hr_choose_folder(const char *setting, const char *cap, const char *program);
enum hr_stop hr_create_file(struct hr_arena **arena);
enum hr_stop hr_extend_file(uint32_t chunk, bool now);
bool hr_can_write_file(void);
bool hr_write_file(const void *bytes, size_t size, uint64_t offset);
void hr_extend_file_fully(struct hr_arena *arena);
const char *hr_folder(void);
const char *hr_trace_path(void);
bool hr_file_is_deleted(void);
const char *hr_program_name(const char *path);
void hr_keep_site_map(const struct hr_traced_module *module);
bool hr_allocate_pages(void *start, size_t size);
static inline size_t hr_arena_size(uint64_t chunks) { return HR_HEADER_SIZE + chunks * HR_CHUNK_SIZE; }
static inline struct hr_chunk *hr_chunk_in(struct hr_arena *arena, uint32_t number) { return (struct hr_chunk *)((char *)arena + hr_arena_size(number - 1)); }

struct kernel_action {
	void (*function)(int, siginfo_t *, void *);
	unsigned long flags;
	void *restorer;
	uint64_t mask;
};

/* bus.c */
#define HR_ALL_BUT_SIGBUS (~(1ull << (SIGBUS - 1))) /* a fault that is blocked kills */
enum hr_guarded { HR_GUARDED_TRACE, HR_GUARDED_USAGE, HR_GUARDED_FILES };
void hr_guard(enum hr_guarded file, void *start, size_t size);
void hr_restore_guard(int signal);
bool hr_is_guard(const void *disposition);
bool hr_absorbs_fault(int signal, const siginfo_t *info);

/* quota.c */
void hr_choose_cap(const char *setting);
uint64_t hr_folder_cap(void);
void hr_open_quota(void);
uint64_t hr_room(void);
bool hr_make_room(uint64_t bytes);
bool hr_charge(uint64_t bytes);
void hr_refund(uint64_t bytes);

/* ring.c. A slot is the place of a chunk in a file. */
enum hr_stop hr_take_slot(struct hr_arena *arena, bool mapped, uint32_t *number);
void hr_retire_slot(struct hr_context *cx, struct hr_arena *arena, uint32_t number, uint32_t finished);
uint32_t hr_tag_of(const struct hr_chunk *chunk);
void hr_sum_chunk(struct hr_chunk *chunk);
void hr_sum_at_exit(struct hr_context *cx);
void hr_restate(struct hr_context *cx);

/* module.c */
void hr_scan_modules(struct hr_context *cx);
void hr_announce_modules(struct hr_context *cx);
uint16_t hr_module_at(uint64_t addr, uint64_t *base);
const struct hr_traced_module *hr_traced_module_at(uint64_t addr);
void hr_name_module(uint16_t module, char *name, size_t size);
void hr_note_program(struct hr_context *cx, const char *path);
bool hr_in_loader(const void *addr);
extern uint64_t hr_loader_base;
extern const char *hr_program_path;

/* lookup.c. A struct hr_real is the function that a wrapper stands before. */
struct hr_real {
	void *addr;
	int64_t linked; /* set by the rewriter if it is in the executable: an offset from hr_config */
	const void *home; /* stands for the module that it was found in */
};
void *hr_resolve(struct hr_real *real, const char *name);
void *hr_lookup(uint64_t base, const void *dynamic, const char *name);
const void *hr_dynamic_table(uint64_t base, const void *dynamic, int64_t tag);
void hr_bind_to_wrappers(uint64_t base, const void *dynamic);
const void *hr_program_headers(size_t *count, uint64_t *base);

/* USES declares a function that the runtime calls; WRAP also defines its
 * wrapper. The rewriter finds both by name. REAL is NULL if there is none. */
#define USES(type, name, ...) \
	typedef type (*hr_type_##name)(__VA_ARGS__); \
	struct hr_real hr_real_##name __attribute__((weak, used, externally_visible, section(".data")))
#define WRAP(type, name, ...) \
	USES(type, name, __VA_ARGS__); \
	__attribute__((used)) type hr_wrap_##name(__VA_ARGS__)
/* The body of such a wrapper is skipped, at next to no cost, while the condition holds. */
#define WRAP_UNLESS(condition, type, name, arguments, ...) \
	__attribute__((noinline)) static type recording_##name(__VA_ARGS__); \
	WRAP(type, name, __VA_ARGS__) \
	{ \
		return (condition) && hr_real_##name.addr ? ((hr_type_##name)hr_real_##name.addr)arguments : recording_##name arguments; \
	} \
	static type recording_##name(__VA_ARGS__)
#define REAL(name) ((hr_type_##name)(likely(hr_real_##name.addr) ? hr_real_##name.addr : hr_resolve(&hr_real_##name, #name)))

/* ON_UNWIND(handler), within a function, has the handler called when an
 * exception or a cancellation passes through that function. UNWIND_HANDLER
 * defines one. It is a personality routine, so it needs no unwinder's help.
 * It is global because the linker takes local ones in a section for the same. */
#define ON_UNWIND(handler) __asm__ volatile(".cfi_personality 0x1b, " #handler "_personality" ::: "memory")
#define UNWIND_HANDLER(handler) \
	static void handler(struct hr_context *cx); \
	__attribute__((used, externally_visible)) int handler##_personality(__attribute__((unused)) int version, int actions) \
	{ \
		enum { CLEANUP_PHASE = 2, CONTINUE_UNWIND = 8 }; \
		if (actions & CLEANUP_PHASE && hr_started) \
			handler(hr_thread()); \
		return CONTINUE_UNWIND; \
	} \
	static void handler(struct hr_context *cx)

#pragma GCC visibility pop
#endif
