/* Keeps a trace folder within its cap, by removing the oldest traces of processes that have ended. */
#include "runtime.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define DEFAULT_CAP (4ull << 30)
#define MOST_EVICTED 256

static uint64_t cap = DEFAULT_CAP;
static bool is_cap_chosen;
/* Bytes in the folder. All its writers share the count, through a hidden file. */
static uint64_t *usage, own_usage;

uint64_t hr_folder_cap(void) { return cap; }

void hr_choose_cap(const char *setting)
{
	const char *rest = setting, *units = "kmgt";
	uint64_t whole = hr_parse_number(&rest), unit = 1;
	bool has_digits = rest > setting;
	uint64_t thousandths = hr_parse_fraction(&rest, 1000);
	rest += *rest == ' ';
	for (unsigned i = 0; units[i] && unit == 1; i++)
		if ((*rest | ' ') == units[i])
			unit = 1ull << 10 * (i + 1), rest++;
	rest += unit > 1 && (*rest | ' ') == 'i';
	rest += (*rest | ' ') == 'b';
	if ((is_cap_chosen = has_digits && !*rest))
		cap = whole > UINT64_MAX / 2 / unit ? UINT64_MAX / 2 : whole * unit + thousandths * unit / 1000;
	else if (*setting)
		hr_say("HARDRACE_MAX_SIZE=", setting, " is not a size such as 64M; using the default");
}

uint64_t hr_room(void)
{
	uint64_t used = __atomic_load_n(usage, __ATOMIC_RELAXED) + sizeof *usage;
	return used < cap ? cap - used : 0;
}

bool hr_charge(uint64_t bytes)
{
	if (__atomic_add_fetch(usage, bytes, __ATOMIC_RELAXED) + sizeof *usage <= cap)
		return true;
	hr_refund(bytes);
	return false;
}

/* Another process may have measured the folder since the charge. */
void hr_refund(uint64_t bytes)
{
	uint64_t used = __atomic_load_n(usage, __ATOMIC_RELAXED);
	while (!__atomic_compare_exchange_n(usage, &used, used > bytes ? used - bytes : 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		continue;
}

struct trace {
	uint64_t time, size;
	char path[96]; /* within the folder */
};

/* The oldest traces that can be removed, in order. The storage lock guards them. */
static struct trace *victims;
static size_t victim_count;

/* A trace is locked for as long as it is mapped, from before it has a size. */
static bool has_ended(long folder_fd, const struct trace *trace)
{
	long fd = trace->size ? sys(openat, folder_fd, trace->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
	uint64_t magic = 0;
	bool ended = fd >= 0 && sys(flock, fd, LOCK_SH | LOCK_NB) == 0 && sys(pread64, fd, &magic, sizeof magic, 0) > 0 && magic == HR_MAGIC;
	sys(close, fd);
	return ended;
}

static void consider(long folder_fd, const struct trace *trace)
{
	if ((victim_count == MOST_EVICTED && victims[MOST_EVICTED - 1].time <= trace->time) || !has_ended(folder_fd, trace))
		return;
	size_t at = victim_count < MOST_EVICTED ? victim_count++ : MOST_EVICTED - 1;
	for (; at && victims[at - 1].time > trace->time; at--)
		victims[at] = victims[at - 1];
	victims[at] = *trace;
}

static uint64_t stored_size(const struct stat *status) { return (uint64_t)(status->st_size < status->st_blocks * 512 ? status->st_size : status->st_blocks * 512); }

/* Other threads may have been charged for chunks that the file does not show yet. */
static uint64_t own_unwritten(void)
{
	struct stat status;
	uint64_t charged = hr_arena_size(hr_process->ring.held);
	if (!hr_process->ring.held || sys(stat, hr_trace_path(), &status) != 0)
		return 0;
	return charged > stored_size(&status) ? charged - stored_size(&status) : 0;
}

static bool look_at(long folder_fd, const char *subfolder, const char *file, struct trace *trace)
{
	struct hr_text path = TEXT_IN(trace->path);
	hr_add(&path, subfolder);
	hr_add(&path, file);
	struct stat status;
	if (*subfolder == '.' || path.overflowed || sys(newfstatat, folder_fd, trace->path, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return false;
	trace->size = stored_size(&status);
	trace->time = (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
	return true;
}

/* Deleting traces leaves the count too high, so it is taken again whenever it matters. */
static void measure(long folder_fd)
{
	uint64_t total = own_unwritten(), entries[128];
	victim_count = 0;
	for (long size; (size = sys(getdents64, folder_fd, entries, sizeof entries)) > 0;) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)((char *)entries + at);
			at += entry->d_reclen;
			struct trace trace;
			if (!look_at(folder_fd, entry->d_name, "/trace", &trace) && !look_at(folder_fd, entry->d_name, "/perf.data", &trace))
				continue;
			total += trace.size;
			if (victims)
				consider(folder_fd, &trace);
		}
	}
	__atomic_store_n(usage, total, __ATOMIC_RELAXED);
}

static void evict(long folder_fd, struct trace *trace)
{
	/* The mark tells `hardrace detect` that the folder is incomplete. */
	sys(mknodat, folder_fd, HR_EVICTION_MARK, S_IFREG | 0600, 0);
	if (sys(unlinkat, folder_fd, trace->path, 0) != 0)
		return;
	hr_refund(trace->size);
	for (char *at = trace->path; *at; at++)
		if (*at == '/')
			*at = 0;
	sys(unlinkat, folder_fd, trace->path, AT_REMOVEDIR);
}

static long open_folder(void) { return sys(open, hr_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); }

/* Small traces go many at a time, so that few processes have to search the folder. */
bool hr_make_room(uint64_t bytes)
{
	enum { BATCH_SHARE = 64 };
	long folder_fd = open_folder();
	if (folder_fd < 0)
		return false;
	victims = victims ?: hr_map_private(MOST_EVICTED * sizeof *victims);
	measure(folder_fd);
	uint64_t ample = hr_room() < bytes ? bytes + cap / BATCH_SHARE : 0;
	for (size_t i = 0; i < victim_count && (hr_room() < bytes || hr_room() + victims[i].size <= ample); i++)
		evict(folder_fd, &victims[i]);
	sys(close, folder_fd);
	return hr_room() >= bytes;
}

void hr_open_quota(void)
{
	if (usage)
		return;
	long folder_fd = open_folder();
	long fd = sys(openat, folder_fd, ".usage", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd >= 0 && sys(ftruncate, fd, sizeof *usage) == 0)
		usage = hr_map_shared((int)fd, HR_PAGE);
	if (!usage || !hr_allocate_pages(usage, HR_PAGE))
		usage = &own_usage;
	else
		hr_guard(HR_GUARDED_USAGE, usage, HR_PAGE);
	/* By default, traces leave the program at least half of the disk's free space. */
	struct statfs disk = {0};
	bool is_tight = !is_cap_chosen && sys(fstatfs, folder_fd, &disk) == 0 && disk.f_blocks && disk.f_bavail * (uint64_t)disk.f_bsize < 2 * cap;
	if (*usage == 0 || (is_tight && *usage > disk.f_bavail * (uint64_t)disk.f_bsize / 8))
		measure(folder_fd);
	if (is_tight) {
		uint64_t half = (disk.f_bavail * (uint64_t)disk.f_bsize + *usage) / 2;
		cap = half < cap ? half : cap;
	}
	sys(close, fd);
	sys(close, folder_fd);
}
