/* Keeps the list of the process's modules, traced or not, and records it. */
#include "wrap.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_MODULES 65535
#define MAX_MANIFEST 32768
#define NOTES_SIZE (64 << 20)

USES(int, dl_iterate_phdr, int (*)(struct dl_phdr_info *, size_t, void *), void *);

uint64_t hr_loader_base;
const char *hr_program_path;

/* Modules are only ever added, so readers need no lock. Where two overlap, the
 * earlier one has been unloaded. Each note is followed by its strings. */
static struct hr_module_note **notes;
static const struct hr_traced_module **loaded; /* like notes; NULL if it is untraced or gone */
static char *spare;
static uint32_t count;
static uint64_t loader_size;

static size_t size_of(const struct hr_module_note *note) { return sizeof *note + note->path_size + note->manifest_size; }

static const struct hr_module_note *latest_within(uint64_t start, uint64_t end)
{
	for (uint32_t i = __atomic_load_n(&count, __ATOMIC_ACQUIRE); i-- > 0;)
		if (notes[i]->start < end && start < notes[i]->end)
			return notes[i];
	return NULL;
}

/* The executable is never unloaded, and is the likeliest. */
static const struct hr_module_note *note_at(uint64_t addr) { return count && notes[0]->start <= addr && addr < notes[0]->end ? notes[0] : latest_within(addr, addr + 1); }

const struct hr_traced_module *hr_traced_module_at(uint64_t addr)
{
	const struct hr_module_note *note = note_at(addr);
	return note ? loaded[note->module - 1] : NULL;
}

uint16_t hr_module_at(uint64_t addr, uint64_t *base)
{
	const struct hr_module_note *note = note_at(addr);
	if (!note)
		return 0;
	*base = note->base;
	return note->module;
}

/* Leaves the last part of its path in name, which is all zeros. */
void hr_name_module(uint16_t module, char *name, size_t size)
{
	const char *path = (const char *)(notes[module - 1] + 1), *end = path + notes[module - 1]->path_size, *start = end;
	while (start > path && start[-1] != '/')
		start--;
	memcpy(name, start, (size_t)(end - start) < size ? (size_t)(end - start) : size - 1);
}

bool hr_in_loader(const void *addr) { return (uint64_t)addr - hr_loader_base < loader_size; }

void hr_announce_modules(struct hr_context *cx)
{
	for (uint32_t i = 0; i < __atomic_load_n(&count, __ATOMIC_ACQUIRE); i++)
		hr_record_note(cx, HR_NOTE_MODULE, notes[i], size_of(notes[i]));
}

static bool same_module(const struct hr_module_note *a, const struct hr_module_note *b)
{
	if (a->base != b->base || a->end != b->end || size_of(a) != size_of(b))
		return false;
	for (size_t at = sizeof *a; at < size_of(a); at++)
		if (((const char *)a)[at] != ((const char *)b)[at])
			return false;
	return true;
}

static const struct hr_module_note *noted_program(const struct hr_module_note *note)
{
	for (uint32_t i = 0; i < count; i++)
		if (same_module(notes[i], note))
			return notes[i];
	return NULL;
}

/* Points are known by address, and these addresses now hold other code. */
static void forget_every_point(void)
{
	for (struct hr_context *cx = __atomic_load_n(&hr_process->contexts, __ATOMIC_ACQUIRE); cx; cx = cx->next_of_all)
		hr_hide_points(cx);
}

static void add(struct hr_context *cx, struct hr_module_note head, const char *path, struct hr_traced_module *traced)
{
	if (!notes && (notes = hr_map_private(NOTES_SIZE))) {
		loaded = (void *)(notes + MAX_MODULES);
		spare = (char *)(loaded + MAX_MODULES);
	}
	if (!notes || count == MAX_MODULES || spare + sizeof head + PATH_MAX + MAX_MANIFEST > (char *)notes + NOTES_SIZE) {
		hr_stop(HR_STOP_MEMORY);
		return;
	}
	struct hr_module_note *note = (struct hr_module_note *)spare;
	*note = head;
	note->module = (uint16_t)(count + 1);
	note->path_size = (uint16_t)hr_length(path, PATH_MAX);
	note->manifest_size = traced && traced->manifest_size <= MAX_MANIFEST ? traced->manifest_size : 0;
	memcpy(note + 1, path, note->path_size);
	if (traced)
		memcpy((char *)(note + 1) + note->path_size, traced->manifest, note->manifest_size);

	const struct hr_module_note *before = note->end ? latest_within(note->start, note->end) : noted_program(note);
	bool is_new = !before || !same_module(before, note);
	if (traced)
		loaded[is_new ? count : before->module - 1u] = traced;
	if (is_new) {
		if (before)
			forget_every_point();
		notes[count] = note;
		spare += (size_of(note) + 7) & ~7ull;
		__atomic_store_n(&count, count + 1, __ATOMIC_RELEASE);
		hr_record_note(cx, HR_NOTE_MODULE, note, size_of(note));
	}
	/* The loader maps memory unseen, perhaps where something else has been. */
	if (traced && !traced->ready && hr_process->has_threads)
		hr_record_memory(cx, VIA(MAP, "dlopen"), note->start, note->end - note->start, note->end - note->start);
}

/* A program that this one starts is noted as a module with no addresses. */
void hr_note_program(struct hr_context *cx, const char *path)
{
	enum { MOST_NOTED = 1024 };
	hr_enter(cx);
	hr_acquire(&hr_process->module_lock);
	if (count < MOST_NOTED)
		add(cx, (struct hr_module_note){0}, path, NULL);
	hr_release(&hr_process->module_lock);
	hr_leave(cx);
}

static int visit(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *context)
{
	struct hr_context *cx = context;
	struct hr_module_note head = {.base = info->dlpi_addr, .start = UINT64_MAX};
	struct hr_traced_module *traced = NULL;
	const void *dynamic = NULL;
	for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
		uint64_t start = head.base + header->p_vaddr;
		if (header->p_type == PT_DYNAMIC && !hr_config.is_static)
			traced = hr_lookup(head.base, dynamic = (const void *)start, "__hardrace_module");
		if (header->p_type == PT_LOAD) {
			head.start = start < head.start ? start : head.start;
			head.end = start + header->p_memsz;
		}
	}
	bool is_program = head.start <= (uint64_t)&hr_config && (uint64_t)&hr_config < head.end;
	if (is_program)
		traced = CONFIGURED(module);
	if (hr_loader_base && head.base == hr_loader_base)
		loader_size = head.end - head.base;
	if (traced && traced->ready && traced->is_armed >= (hr_arms_spots && traced->spot_count))
		return 0;
	if (traced && !traced->ready && traced->bound && traced->bound != (uint64_t)hr_wrap_pthread_create)
		hr_bind_to_wrappers(head.base, dynamic);

	hr_enter(cx);
	hr_acquire(&hr_process->module_lock);
	add(cx, head, is_program ? hr_program_path : info->dlpi_name, traced);
	if (traced && !traced->ready && hr_sends_packets && !hr_stopped) {
		hr_keep_site_map(traced);
		hr_open_gates(traced);
	}
	if (traced) {
		hr_arm_spots(traced);
		traced->ready = true;
	}
	hr_release(&hr_process->module_lock);
	hr_leave(cx);
	return 0;
}

void hr_scan_modules(struct hr_context *cx)
{
	if (!hr_config.is_static) {
		REAL(dl_iterate_phdr)(visit, cx);
		return;
	}
	size_t headers;
	struct dl_phdr_info info;
	info.dlpi_phdr = hr_program_headers(&headers, &info.dlpi_addr);
	info.dlpi_phnum = (Elf64_Half)headers;
	visit(&info, sizeof info, cx);
}

/* A module must be counted while it is still there. */
WRAP(int, dlclose, void *handle)
{
	struct hr_context *cx = hr_thread();
	if (cx)
		hr_scan_modules(cx);
	int result = REAL(dlclose)(handle);
	for (uint32_t i = 0; hr_has_budget() && i < count; i++)
		if (loaded[i] && !hr_is_readable(loaded[i], sizeof *loaded[i]))
			loaded[i] = NULL;
	return result;
}

/* A library that looks for files beside itself must be told where the original is. */
static int name_original(int found, const void *addr, Dl_info *info);

WRAP(int, dladdr1, const void *addr, Dl_info *info, void **extra, int flags)
{
	return name_original(REAL(dladdr1)(addr, info, extra, flags), addr, info);
}

WRAP(int, dladdr, const void *addr, Dl_info *info) { return name_original(REAL(dladdr)(addr, info), addr, info); }

static int name_original(int found, const void *addr, Dl_info *info)
{
	Dl_info again;
	struct link_map *library;
	if (!found || hr_config.is_static || !REAL(dladdr1)(addr, &again, (void **)&library, RTLD_DL_LINKMAP))
		return found;
	const struct hr_traced_module *traced = hr_lookup(library->l_addr, library->l_ld, "__hardrace_module");
	if (traced && sys(access, traced->manifest + traced->manifest_size, F_OK) == 0)
		info->dli_fname = traced->manifest + traced->manifest_size;
	return found;
}
