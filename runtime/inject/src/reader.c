/* Finds the `hardrace run` that this process descends from, if any. It shows
 * itself by holding its arena at a known descriptor, so the program's own
 * environment and descriptors are as they would be without it.
 * The scheduler, which runs many at once, hands each program its own there. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* runtime/launch must agree. */
#define FIRST_DESCRIPTOR 200
#define DESCRIPTORS 2
#define ARENA_NAME "/memfd:hardrace-run"

#define MAX_ANCESTORS 32

static void proc_path(struct hr_text *path, uint64_t pid, const char *rest)
{
	hr_cut(path, 0);
	hr_add(path, "/proc/");
	hr_add_number(path, pid);
	hr_add(path, rest);
}

/* Returns the fields of /proc/PID/stat from the state on, or "". */
static const char *read_stat(uint64_t pid, char *buffer, size_t size)
{
	struct hr_text path = {buffer, size, 0, false};
	proc_path(&path, pid, "/stat");
	long fd = sys(open, buffer, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return "";
	long end = sys(read, fd, buffer, size - 1);
	sys(close, fd);
	buffer[end < 0 ? 0 : end] = 0;
	/* The name before it is in parentheses, and may hold anything. */
	while (end > 0 && buffer[end - 1] != ')')
		end--;
	return end > 0 && buffer[end] ? buffer + end + 1 : "";
}

static uint64_t parent_of(uint64_t pid)
{
	char buffer[128];
	const char *fields = read_stat(pid, buffer, sizeof buffer);
	if (hr_length(fields, 3) < 3)
		return 0;
	fields += 2;
	return hr_parse_number(&fields);
}

bool hr_reader_is_gone(const struct hr_arena *arena)
{
	char buffer[128];
	return sys(kill, arena->reader, 0) == -ESRCH || *read_stat(arena->reader, buffer, sizeof buffer) == 'Z';
}

/* The lock lasts as long as the mapping, in forked children too. It is how the
 * reader knows that every writer has gone. */
static struct hr_arena *map_arena(const char *path)
{
	long fd = sys(open, path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	struct stat status;
	struct hr_arena *arena = NULL;
	if (sys(fstat, fd, &status) == 0 && sys(flock, fd, LOCK_SH) == 0)
		arena = hr_map_shared((int)fd, (size_t)status.st_size);
	sys(close, fd);
	if (!arena || (arena->magic == HR_MAGIC && arena->version == HR_CHAIN_VERSION))
		return arena;
	sys(munmap, arena, status.st_size);
	return NULL;
}

struct hr_arena *hr_find_reader(void)
{
	uint64_t pid = (uint64_t)(hr_is_scheduled() ? sys(getpid) : sys(getppid));
	for (int ancestors = 0; pid > 0 && ancestors < MAX_ANCESTORS; ancestors++, pid = parent_of(pid)) {
		for (int fd = FIRST_DESCRIPTOR; fd < FIRST_DESCRIPTOR + DESCRIPTORS; fd++) {
			char buffer[64], target[sizeof ARENA_NAME] = {0};
			struct hr_text path = TEXT_IN(buffer);
			proc_path(&path, pid, "/fd/");
			hr_add_number(&path, (uint64_t)fd);
			if (sys(readlink, buffer, target, sizeof target - 1) > 0 && hr_equal(target, ARENA_NAME))
				return map_arena(buffer);
		}
	}
	return NULL;
}
