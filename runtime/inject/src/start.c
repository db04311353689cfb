/* Starts the runtime: for the process, for a forked child, and for code that
 * is entered on a thread or in a module that it has not met. */
#include "runtime.h"

#include <asm/prctl.h>
#include <elf.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>

USES(int, __cxa_atexit, void (*)(void *), void *, void *);
/* Not a function, but found in the same way. */
USES(void, __environ, void);

struct hr_config hr_config __attribute__((used, externally_visible, section(".data")));
struct hr_process *hr_process;
bool hr_started;

__attribute__((used)) static const char hr_source_hash[] = HR_SOURCE_HASH;

static char program_path[PATH_MAX];

/* Probes need a context from the first instruction on, and an ifunc resolver
 * runs before libc is usable. Until the start, this one records nothing. */
static void boot(void)
{
	if (hr_process)
		return;
	hr_process = hr_map_private(sizeof *hr_process);
	struct hr_context *cx = hr_process ? hr_new_context() : NULL;
	if (!cx)
		hr_die();
	if (sys(madvise, hr_process, sizeof *hr_process, MADV_WIPEONFORK) < 0) {
		hr_say("recording needs Linux 4.14 or later", "", "");
		hr_stopped = true;
	}
	hr_discard(cx);
	sys(arch_prctl, ARCH_SET_GS, cx);
}

void hr_die(void)
{
	hr_say("out of address space for a thread's context; raise `ulimit -v`", "", "");
	for (;;)
		sys(exit_group, 127);
}

/* The caller is the only thread: the first, or the one that forked. */
void hr_begin_process(struct hr_context *cx)
{
	hr_process->begun = true;
	hr_process->pid = (uint32_t)sys(getpid);
	hr_process->threads = 1;
	hr_process->contexts = cx;
	cx->next_of_all = NULL;
	cx->tid = (int)hr_process->pid;
	cx->number = 0;
	cx->registered = false;
	cx->chunk = NULL;
	cx->cursor = cx->limit = NULL;
	cx->muted.alone = true;
	cx->sequence = cx->next_point = cx->era = cx->spare = 0;
	hr_forget_points(cx);
	hr_open_trace();
	cx->muted.stopped = hr_stopped;
	hr_register(cx, 0, &cx->owner);
	hr_announce_modules(cx);
	hr_record_memory(cx, VIA(STACK, ""), cx->stack, cx->stack_size, 0);
	if (hr_has_budget())
		hr_begin_budget(cx);
}

static Elf64_auxv_t *auxiliary(char **environment, uint64_t type)
{
	static Elf64_auxv_t absent;
	while (*environment)
		environment++;
	/* The loader leaves a null for each variable that it removes. */
	while (!*environment)
		environment++;
	for (Elf64_auxv_t *entry = (Elf64_auxv_t *)environment; entry->a_type != AT_NULL; entry++)
		if (entry->a_type == type)
			return entry;
	return &absent;
}

static void find_main_stack(struct hr_context *cx, char **environment)
{
	enum { LARGEST = 1 << 26 };
	struct rlimit limit = {0};
	sys(getrlimit, RLIMIT_STACK, &limit);
	cx->stack_size = limit.rlim_cur < LARGEST ? limit.rlim_cur : LARGEST;
	cx->stack = (uint64_t)environment - cx->stack_size;
}

static void on_process_exit(__attribute__((unused)) void *unused)
{
	struct hr_context *cx = hr_thread();
	hr_scan_modules(cx);
	if (hr_has_budget()) {
		hr_enter(cx);
		hr_account(cx);
		hr_leave(cx);
	}
	hr_ending(hr_current())->has_exited = true;
	hr_sum_at_exit(hr_current());
	hr_tell(HR_EXITS);
}

/* The first entry of the executable's preinit array. */
__attribute__((used)) void hr_start(__attribute__((unused)) int argc, __attribute__((unused)) char **argv, char **environment)
{
	boot();
	Elf64_auxv_t *executed = auxiliary(environment, AT_EXECFN);
	bool has_path = sys(readlink, "/proc/self/exe", program_path, sizeof program_path - 1) > 0;
	hr_program_path = has_path || !executed->a_un.a_val ? program_path : (const char *)executed->a_un.a_val;
	if (hr_config.original && executed->a_un.a_val)
		executed->a_un.a_val = (uint64_t)CONFIGURED(original);
	hr_loader_base = auxiliary(environment, AT_BASE)->a_un.a_val;
	hr_configure_trace(environment, hr_program_path, auxiliary(environment, AT_SECURE)->a_un.a_val);
	hr_configure_budget(hr_stopped ? "" : hr_variable(environment, "HARDRACE_BUDGET="));
	hr_learn_allocator();

	struct hr_context *cx = hr_current();
	cx->owner = hr_handle();
	find_main_stack(cx, environment);
	if (hr_is_scheduled())
		hr_join_scheduler(cx);
	hr_scan_modules(cx);
	hr_watch_for_end(cx);
	hr_started = true;
	if (REAL(__cxa_atexit))
		REAL(__cxa_atexit)(on_process_exit, NULL, NULL);
}

/* A function was entered by its old address, and its module is not ready or
 * %gs is another thread's. */
void hr_probe_attach(void)
{
	if (hr_started) {
		struct hr_context *before = hr_current(), *cx = hr_thread();
		if (cx == before && !cx->ended)
			hr_scan_modules(cx);
		return;
	}
	boot();
	/* A static executable has no preinit of ours: it starts once it has TLS. */
	uint64_t tls = 0;
	if (hr_config.is_static && sys(arch_prctl, ARCH_GET_FS, &tls) == 0 && tls)
		hr_start(0, NULL, *(char ***)(void *)REAL(__environ));
}
