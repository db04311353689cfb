/* Recording by PTWRITE. A module that was rewritten for it keeps to its software
 * probes until its gates are opened, which happens only once a collector is at work. */
#include "runtime.h"

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/prctl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MOST_WORDS 64

bool hr_sends_packets;

/* The decoder knows the runtime's words by this one instruction's address. */
__attribute__((noipa)) void hr_send_word(uint64_t word) { __asm__ volatile("ptwrite %0" : : "r"(word)); }

/* A long burst could overflow the processor's buffer, so it is paced. */
void hr_send_record(uint64_t first, const uint64_t *rest, size_t count)
{
	hr_send_word(first);
	for (size_t i = 0; i < count; i++) {
		if (i >= 2)
			__asm__ volatile("lfence");
		hr_send_word(rest[i]);
	}
}

static bool has_ptwrite(void)
{
	enum { PT_LEAF = 0x14, HAS_PT = 1 << 25, HAS_PTWRITE = 1 << 4 };
	unsigned a, features, c, d, pt_features;
	return __get_cpuid_count(7, 0, &a, &features, &c, &d) && features & HAS_PT && __get_cpuid_count(PT_LEAF, 0, &a, &pt_features, &c, &d) &&
	       pt_features & HAS_PTWRITE;
}

/* A child with no exit signal, so that the program cannot notice it. */
static long quiet_fork(void) { return sys(clone, 0); }

__attribute__((noreturn)) static void become_collector(const char **arguments, const char **environment, long answer)
{
	enum { MOST_DESCRIPTORS = 65536 };
	uint64_t none = 0;
	if (quiet_fork() == 0) {
		sys(setsid);
		sys(rt_sigprocmask, SIG_SETMASK, &none, 0, 8);
		answer = sys(fcntl, answer, F_DUPFD, 3);
		sys(dup2, answer, 1);
		long null = sys(open, "/dev/null", O_RDWR);
		sys(dup2, null, 0);
		sys(dup2, null, 2);
		if (sys(close_range, 3, ~0u) < 0)
			for (int fd = 3; fd < MOST_DESCRIPTORS; fd++)
				sys(close, fd);
		sys(execve, arguments[0], arguments, environment);
	}
	for (;;)
		sys(exit_group, 0);
}

/* Leaves the collector's one line in answer, or nothing if it could not be started. */
static void ask_collector(const char **arguments, char **environment, char *answer, size_t capacity)
{
	const char *kept[MOST_WORDS];
	size_t count = 0, length = 0;
	for (; *environment && count + 1 < COUNT(kept); environment++)
		if (hr_after(*environment, "HARDRACE"))
			kept[count++] = *environment;
	kept[count] = NULL;
	int ends[2] = {-1, -1};
	long child = sys(pipe2, ends, O_CLOEXEC) < 0 ? -1 : quiet_fork();
	if (child == 0)
		become_collector(arguments, kept, ends[1]);
	sys(close, ends[1]);
	while (child > 0 && sys(wait4, child, 0, __WCLONE) == -EINTR)
		continue;
	for (long got = child; got > 0 || got == -EINTR; length += got > 0 ? (size_t)got : 0)
		got = sys(read, ends[0], answer + length, capacity - 1 - length);
	sys(close, ends[0]);
	answer[length - (length && answer[length - 1] == '\n')] = 0;
}

/* command is the collector's arguments so far, each ended by a NUL, and then an empty one. */
static const char *start_collector(const char *command, char **environment, char *answer, size_t capacity)
{
	const char *arguments[MOST_WORDS];
	char pid_bytes[24];
	struct hr_text pid = TEXT_IN(pid_bytes);
	size_t count = 0;
	bool emulates = false;
	for (; *command && count + 5 < COUNT(arguments); command += hr_length(command, PATH_MAX) + 1) {
		emulates |= hr_after(command, "--emulate") != NULL;
		if (hr_after(command, "--dir=") && !*hr_folder())
			hr_choose_folder(hr_after(command, "--dir="), "", hr_program_path);
		arguments[count++] = command;
	}
	if (!emulates && !has_ptwrite())
		return "this processor has no PTWRITE";
	hr_add_number(&pid, (uint64_t)sys(getpid));
	arguments[count++] = "--pid";
	arguments[count++] = pid_bytes;
	arguments[count++] = "--name";
	arguments[count++] = hr_program_name(hr_program_path);
	arguments[count] = NULL;
	if (emulates)
		sys(prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	ask_collector(arguments, environment, answer, capacity);
	if (emulates)
		sys(prctl, PR_SET_PTRACER, 0);
	return hr_equal(answer, "ok") ? NULL : *answer ? answer : "the collector cannot be started (HARDRACE_COLLECTOR names the hardrace command)";
}

static void add_argument(struct hr_text *command, const char *first, const char *second)
{
	hr_add(command, first);
	hr_add(command, second);
	command->length += !command->overflowed && command->length + 2 < command->capacity;
}

/* A deployed binary's collector is the command that instrumented it, unless the environment names another. */
static const char *deployed_command(char **environment)
{
	static char bytes[3 * PATH_MAX];
	struct hr_text command = TEXT_IN(bytes);
	const char *named = hr_variable(environment, "HARDRACE_COLLECTOR="), *faults = hr_variable(environment, "HARDRACE_EMULATE=");
	add_argument(&command, *named ? named : CONFIGURED(collector), "");
	add_argument(&command, "collect", "");
	add_argument(&command, "--dir=", hr_folder());
	if (*faults)
		add_argument(&command, "--emulate=", faults);
	hr_add(&command, "--max-size=");
	hr_add_number(&command, hr_folder_cap());
	return bytes;
}

/* Under `hardrace run` the command comes from the arena, and is empty if it wants software probes. */
void hr_choose_backend(char **environment, const char *command)
{
	static char answer[1024];
	if (!hr_config.collector || (command && !*command))
		return;
	const char *why;
	if (hr_equal(hr_variable(environment, "HARDRACE="), "perf"))
		why = has_ptwrite() ? NULL : "this processor has no PTWRITE";
	else
		why = start_collector(command ?: deployed_command(environment), environment, answer, sizeof answer);
	if (why)
		hr_say("recording with software probes: ", why, "");
	hr_sends_packets = !why;
}

/* No thread is yet in the module's code, but for the caller. If the text cannot be
 * changed, its software probes send their records through the runtime. */
void hr_open_gates(const struct hr_traced_module *module)
{
	static const uint8_t nop[] = {0x0f, 0x1f, 0x44, 0, 0};
	if (!module->gate_count)
		return;
	char *text = (char *)module + module->text;
	const uint32_t *gates = (const uint32_t *)((char *)module + module->gates);
	uint64_t start = (uint64_t)text & -HR_PAGE, size = (uint64_t)text + gates[module->gate_count - 1] + sizeof nop - start;
	if (sys(mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
		return;
	for (uint32_t i = 0; i < module->gate_count; i++)
		memcpy(text + gates[i], nop, sizeof nop);
	sys(mprotect, start, size, PROT_READ | PROT_EXEC);
}
