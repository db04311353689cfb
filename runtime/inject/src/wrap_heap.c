/* Wrappers for the malloc family and mmap. What an allocator does inside is not
 * recorded: its locks would order threads that the program does not order. */
#include "runtime.h"

#include <sys/mman.h>

USES(void *, malloc, size_t);
USES(size_t, malloc_usable_size, void *);
USES(const char *, gnu_get_libc_version, void);

static hr_type_malloc_usable_size usable_size;
/* The program asks how large its blocks really are, so may use all of them. */
static bool uses_slack;
/* The allocator has no probes and calls no wrapper, so it need not be muted. */
static bool is_glibcs;

void hr_learn_allocator(void)
{
	if (REAL(malloc) && REAL(malloc_usable_size) && hr_real_malloc.home == hr_real_malloc_usable_size.home)
		usable_size = REAL(malloc_usable_size);
	/* A static program may have its own malloc beside glibc's other functions. */
	if (hr_config.is_static)
		usable_size = NULL;
	hr_allocator_is_traced = hr_real_malloc.linked;
	hr_one_heap_stripe = !usable_size;
	is_glibcs = hr_has_budget() && usable_size && REAL(gnu_get_libc_version) && hr_real_malloc.home == hr_real_gnu_get_libc_version.home;
}

/* It is changed as part of the whole word, since a load of that would have to wait for a narrower store. */
static inline uint32_t add_to_depth(struct hr_context *cx, int change)
{
	enum { SHIFT = 8 * offsetof(union hr_muted, inside) };
	return (cx->muted.any += (uint32_t)change << SHIFT) >> SHIFT;
}

static inline struct hr_context *go_inside(void)
{
	struct hr_context *cx = hr_thread();
	if (cx && add_to_depth(cx, 1) == 1)
		hr_tell(HR_WENT_INSIDE);
	return cx;
}

static inline void come_out(struct hr_context *cx)
{
	if (cx && add_to_depth(cx, -1) == 0)
		hr_tell(HR_CAME_OUT);
}

static inline void *allocated(struct hr_context *cx, const struct hr_via *via, void *block, size_t size)
{
	if (unlikely(uses_slack) && usable_size && block)
		size = usable_size(block);
	come_out(cx);
	if (block)
		hr_memory(cx, via, block, size, size);
	return block;
}

/* Records the end of a block, and goes inside. */
static inline struct hr_context *freeing(const struct hr_via *via, void *block)
{
	struct hr_context *cx = go_inside();
	if (block && cx && cx->muted.inside == 1 && !cx->muted.stopped) {
		size_t extent = usable_size ? usable_size(block) : 0;
		add_to_depth(cx, -1);
		hr_memory(cx, via, block, 0, extent);
		add_to_depth(cx, 1);
	}
	return cx;
}

WRAP(size_t, malloc_usable_size, void *block)
{
	struct hr_context *cx = go_inside();
	uses_slack |= cx && cx->muted.inside == 1;
	size_t size = REAL(malloc_usable_size)(block);
	come_out(cx);
	return size;
}

/* dlopen cannot be wrapped, since it searches by its caller's RUNPATH. But it
 * always calls calloc, so the thread's next malloc looks for new modules. */
WRAP(void *, calloc, size_t count, size_t size)
{
	struct hr_context *cx = go_inside();
	if (cx && hr_in_loader(__builtin_return_address(0)))
		cx->loading = true;
	return allocated(cx, VIA(ALLOC, "calloc"), REAL(calloc)(count, size), count * size);
}

__attribute__((noinline)) static void *recording_malloc(size_t size, const void *caller)
{
	struct hr_context *cx = go_inside();
	if (cx && unlikely(cx->loading) && !hr_in_loader(caller)) {
		cx->loading = false;
		hr_scan_modules(cx);
	}
	return allocated(cx, VIA(ALLOC, "malloc"), REAL(malloc)(size), size);
}

/* For a block that was asked for in a gap, and came in a window. */
__attribute__((noinline)) static void *allocated_late(void *block, size_t size) { return allocated(go_inside(), VIA(ALLOC, "malloc"), block, size); }

WRAP(void *, malloc, size_t size)
{
	if (unlikely(!hr_is_idle() || !is_glibcs))
		return recording_malloc(size, __builtin_return_address(0));
	void *block = ((hr_type_malloc)hr_real_malloc.addr)(size);
	return likely(hr_is_idle()) ? block : allocated_late(block, size);
}

#define ALLOCATES(name, size) \
	WRAP(void *, name, size_t a, size_t b) \
	{ \
		struct hr_context *cx = go_inside(); \
		return allocated(cx, VIA(ALLOC, #name), REAL(name)(a, b), size); \
	}

ALLOCATES(memalign, b)
ALLOCATES(aligned_alloc, b)
ALLOCATES(valloc, a)
ALLOCATES(pvalloc, (a + HR_PAGE - 1) & -HR_PAGE)

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size)
{
	struct hr_context *cx = go_inside();
	int result = REAL(posix_memalign)(block, alignment, size);
	allocated(cx, VIA(ALLOC, "posix_memalign"), result == 0 ? *block : NULL, size);
	return result;
}

#define FREES(name) \
	WRAP_UNLESS(hr_is_idle() && is_glibcs, void, name, (block, a, b), void *block, size_t a, size_t b) \
	{ \
		struct hr_context *cx = freeing(VIA(FREE, #name), block); \
		REAL(name)(block, a, b); \
		come_out(cx); \
	}

#define REALLOCATES(name, size) \
	WRAP(void *, name, void *block, size_t a, size_t b) \
	{ \
		struct hr_context *cx = freeing(VIA(FREE, #name), block); \
		return allocated(cx, VIA(ALLOC, #name), REAL(name)(block, a, b), size); \
	}

FREES(free)
REALLOCATES(realloc, a)
REALLOCATES(reallocarray, a * b)

/* The rewriter exports the rest only if the program can already link to them. */

/* jemalloc's own interface. */
ALLOCATES(mallocx, a)
REALLOCATES(rallocx, a)
FREES(dallocx)
FREES(sdallocx)

/* jemalloc and tcmalloc have a new and delete that do not call malloc and free.
 * Any others do, and are left to. */
#define IS_ALLOCATORS(name) (REAL(name) && hr_real_##name.home == hr_real_malloc.home)

UNWIND_HANDLER(leave_failed_new) { come_out(cx); }

typedef void *(*any_new)(size_t, size_t, const void *);

__attribute__((noinline)) static void *call_new(any_new real, size_t size, size_t a, const void *b)
{
	ON_UNWIND(leave_failed_new);
	struct hr_context *cx = go_inside();
	void *block = allocated(cx, VIA(ALLOC, "operator new"), real(size, a, b), size);
	barrier();
	return block;
}

#define NEW(name) \
	WRAP(void *, name, size_t size, size_t a, const void *b) \
	{ \
		return IS_ALLOCATORS(name) ? call_new(REAL(name), size, a, b) : REAL(name)(size, a, b); \
	}

#define DELETE(name) \
	WRAP(void, name, void *block, size_t a, size_t b) \
	{ \
		struct hr_context *cx = IS_ALLOCATORS(name) ? freeing(VIA(FREE, "operator delete"), block) : NULL; \
		REAL(name)(block, a, b); \
		come_out(cx); \
	}

#define NEW_FORMS(stem) NEW(stem) NEW(stem##RKSt9nothrow_t) NEW(stem##St11align_val_t) NEW(stem##St11align_val_tRKSt9nothrow_t)
#define DELETE_FORMS(stem) \
	DELETE(stem) DELETE(stem##m) DELETE(stem##RKSt9nothrow_t) DELETE(stem##St11align_val_t) \
	DELETE(stem##mSt11align_val_t) DELETE(stem##St11align_val_tRKSt9nothrow_t)

NEW_FORMS(_Znwm)
NEW_FORMS(_Znam)
DELETE_FORMS(_ZdlPv)
DELETE_FORMS(_ZdaPv)

static size_t whole_pages(size_t size) { return (size + HR_PAGE - 1) & -HR_PAGE; }

static void *mapped(const struct hr_via *via, void *addr, size_t size)
{
	if (addr != MAP_FAILED)
		hr_memory(hr_thread(), via, addr, whole_pages(size), whole_pages(size));
	return addr;
}

static void unmapping(const struct hr_via *via, void *addr, size_t size)
{
	if ((uintptr_t)addr % HR_PAGE == 0 && size && size < 1ull << 47)
		hr_memory(hr_thread(), via, addr, whole_pages(size), whole_pages(size));
}

#define MAPS(name) \
	WRAP(void *, name, void *addr, size_t size, int protection, int flags, int fd, off_t offset) \
	{ \
		if (flags & MAP_FIXED) \
			unmapping(VIA(FREE, #name), addr, size); \
		return mapped(VIA(MAP, "mmap"), REAL(name)(addr, size, protection, flags, fd, offset), size); \
	}

MAPS(mmap)
MAPS(mmap64)

WRAP(int, munmap, void *addr, size_t size)
{
	unmapping(VIA(FREE, "munmap"), addr, size);
	return REAL(munmap)(addr, size);
}

WRAP(void *, mremap, void *addr, size_t old_size, size_t size, int flags, void *fixed)
{
	unmapping(VIA(FREE, "mremap"), addr, old_size);
	return mapped(VIA(MAP, "mremap"), REAL(mremap)(addr, old_size, size, flags, fixed), size);
}
