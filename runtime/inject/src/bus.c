/* Keeps the program alive if someone truncates a file that the runtime has mapped.
 * The runtime's handler for SIGBUS stands in for the default action, and the program is told that that is in force. */
#include "runtime.h"

#include <signal.h>
#include <sys/mman.h>

#define SA_RESTORER 0x04000000

static struct {
	void *start;
	size_t size;
} guarded[HR_GUARDED_FILES];

__asm__(".pushsection .text\n"
	"return_from_signal: mov $15, %eax\n"
	"syscall\n"
	".popsection");
extern char return_from_signal[] __attribute__((visibility("hidden")));

bool hr_absorbs_fault(int signal, const siginfo_t *info)
{
	for (size_t i = 0; signal == SIGBUS && i < COUNT(guarded); i++) {
		if (info->si_code != BUS_ADRERR || (uintptr_t)info->si_addr - (uintptr_t)guarded[i].start >= guarded[i].size)
			continue;
		if (sys(mmap, guarded[i].start, guarded[i].size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) < 0)
			return false;
		if (i == HR_GUARDED_TRACE)
			hr_stop(HR_STOP_STORAGE);
		return true;
	}
	return false;
}

static void on_bus_error(int signal, siginfo_t *info, __attribute__((unused)) void *context)
{
	if (hr_absorbs_fault(signal, info))
		return;
	sys(rt_sigaction, signal, &(struct kernel_action){0}, 0, 8);
	long pid = sys(getpid), tid = sys(gettid);
	sys(rt_tgsigqueueinfo, pid, tid, signal, info);
}

bool hr_is_guard(const void *disposition) { return disposition == on_bus_error; }

void hr_restore_guard(int signal)
{
	struct kernel_action action = {0};
	if (signal != SIGBUS || !guarded[HR_GUARDED_TRACE].size || sys(rt_sigaction, signal, 0, &action, 8) != 0)
		return;
	if (!action.function)
		action = (struct kernel_action){on_bus_error, SA_RESTORER | SA_ONSTACK, return_from_signal, 0};
	else if ((void *)action.function == SIG_IGN)
		return;
	/* Without this flag the kernel does not say where the fault was. */
	action.flags |= SA_SIGINFO;
	sys(rt_sigaction, signal, &action, 0, 8);
}

void hr_guard(enum hr_guarded file, void *start, size_t size)
{
	guarded[file].start = start;
	guarded[file].size = size;
	if (file == HR_GUARDED_TRACE && size)
		hr_restore_guard(SIGBUS);
}
