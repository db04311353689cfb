/* The trace file of a deployed binary.
 *
 * The file is mapped once and its descriptor closed, and then grows by its path.
 * Only a busy process keeps a descriptor, with a number far above the program's.
 * The program may close or replace it, so it is checked before each use. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define DEFAULT_FOLDER "hardrace-traces"
#define LARGEST_FILE (1ull << 40)

static char path_bytes[PATH_MAX], folder[PATH_MAX], program_name[64];
static bool fully_extended;
static struct stat identity;
static long descriptor = -1;

const char *hr_folder(void) { return folder; }

const char *hr_program_name(const char *path)
{
	for (const char *at = path; *at; at++)
		if (*at == '/' || (*at == '.' && at == path))
			path = at + 1;
	return path;
}

bool hr_choose_folder(const char *setting, const char *cap_setting, const char *program)
{
	hr_choose_cap(cap_setting);
	struct hr_text name = TEXT_IN(program_name), text = TEXT_IN(folder);
	hr_add(&name, hr_program_name(program));
	/* The program may change directory. */
	if (*setting != '/' && sys(getcwd, folder, sizeof folder) > 0) {
		text.length = hr_length(folder, sizeof folder);
		hr_add(&text, "/");
	}
	hr_add(&text, *setting ? setting : DEFAULT_FOLDER);
	return !text.overflowed;
}

static void make_folder(void)
{
	if (sys(mkdir, folder, 0777) != -ENOENT)
		return;
	for (char *at = folder + 1; *at; at++) {
		if (*at == '/') {
			*at = 0;
			sys(mkdir, folder, 0777);
			*at = '/';
		}
	}
	sys(mkdir, folder, 0777);
}

/* Growing a file past this would raise SIGXFSZ. */
static uint64_t size_limit(void)
{
	struct rlimit limit = {0};
	return sys(getrlimit, RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

/* Packets mean nothing without it, and the binary may be replaced before they are read.
 * If the copy is cut short, the decoder sees that and turns to the binary. */
void hr_keep_site_map(const struct hr_traced_module *module)
{
	struct hr_text path = TEXT_IN(path_bytes);
	hr_add(&path, folder);
	if (!module->sites_size || !*folder || sys(access, folder, W_OK) < 0)
		return;
	hr_add(&path, "/.sites");
	sys(mkdir, path_bytes, 0777);
	hr_add(&path, "/");
	hr_add(&path, module->site_map);
	long fd = size_limit() < module->sites_size ? -1 : sys(open, path_bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return;
	if (sys(write, fd, (const char *)module + module->sites, module->sites_size) != module->sites_size)
		sys(unlink, path_bytes);
	sys(close, fd);
}

/* Has the kernel fault the pages in, which turns a full disk into an error
 * rather than SIGBUS. Before Linux 5.14, a system call's write does that. */
bool hr_allocate_pages(void *start, size_t size)
{
	long result = sys(madvise, start, size, MADV_POPULATE_WRITE);
	if (result != -EINVAL)
		return result == 0;
	for (size_t end = HR_PAGE; end <= size; end += HR_PAGE)
		if (sys(getcpu, (char *)start + end - sizeof(unsigned)) < 0)
			return false;
	return true;
}

/* Leaves the new file's path in path_bytes. A subfolder that stays empty tells
 * `hardrace detect` that a process recorded nothing. */
static bool make_subfolder(void)
{
	struct hr_text path = TEXT_IN(path_bytes);
	hr_add(&path, folder);
	hr_add(&path, "/");
	hr_add(&path, program_name);
	hr_add(&path, "-");
	hr_add_number(&path, hr_process->pid);
	size_t stem = path.length;
	long result = -EEXIST;
	for (uint64_t again = 2; !path.overflowed && (result = sys(mkdir, path_bytes, 0700)) == -EEXIST; again++) {
		hr_cut(&path, stem);
		hr_add(&path, ".");
		hr_add_number(&path, again);
	}
	hr_add(&path, "/trace");
	return result == 0 && !path.overflowed;
}

static struct hr_arena *map_new_file(void)
{
	long fd = sys(open, path_bytes, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return NULL;
	struct hr_arena header = {.magic = HR_MAGIC, .version = HR_RING_VERSION}, *arena = NULL;
	/* The mapping keeps the lock, which tells others that the process lives. */
	sys(flock, fd, LOCK_EX | LOCK_NB);
	header.capacity = (uint32_t)((hr_folder_cap() < LARGEST_FILE ? hr_folder_cap() : LARGEST_FILE) / HR_CHUNK_SIZE);
	/* Under a limit on address space, a smaller trace is better than none. */
	while (header.capacity && !(arena = hr_map_shared((int)fd, hr_arena_size(header.capacity))))
		header.capacity /= 4;
	if (arena && sys(ftruncate, fd, HR_HEADER_SIZE) == 0 && hr_allocate_pages(arena, HR_PAGE)) {
		struct utsname names = {0};
		sys(uname, &names);
		memcpy(header.host, names.nodename, sizeof header.host);
		sys(fstat, fd, &identity);
		header.started = (uint64_t)identity.st_mtime;
		*arena = header;
	} else {
		if (arena)
			sys(munmap, arena, hr_arena_size(header.capacity));
		sys(unlink, path_bytes);
		arena = NULL;
	}
	sys(close, fd);
	return arena;
}

enum { SELECT_LIMIT = 1024, ROOM = 8 };

/* Once there are threads, the kernel takes tens of milliseconds to enlarge the table of descriptors. */
static void make_room_for_descriptor(void)
{
	long low = sys(open, "/", O_PATH | O_CLOEXEC);
	long high = sys(fcntl, low, F_DUPFD_CLOEXEC, SELECT_LIMIT - ROOM);
	sys(close, high);
	sys(close, low);
}

static bool is_trace_file(long fd)
{
	struct stat status;
	return fd >= 0 && sys(fstat, fd, &status) == 0 && status.st_dev == identity.st_dev && status.st_ino == identity.st_ino;
}

bool hr_file_is_deleted(void)
{
	struct stat status;
	return sys(fstat, descriptor, &status) == 0 && status.st_ino == identity.st_ino && !status.st_nlink;
}

bool hr_can_write_file(void)
{
	enum { MOST_OPENINGS = 16 };
	static unsigned openings;
	if (is_trace_file(descriptor))
		return true;
	hr_acquire(&hr_process->storage_lock);
	struct rlimit limit = {0};
	if (!is_trace_file(descriptor) && openings < MOST_OPENINGS && sys(getrlimit, RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur >= SELECT_LIMIT) {
		long low = sys(open, path_bytes, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
		descriptor = is_trace_file(low) ? sys(fcntl, low, F_DUPFD_CLOEXEC, SELECT_LIMIT - ROOM) : -1;
		sys(close, low);
		openings++;
	}
	bool is_open = is_trace_file(descriptor);
	hr_release(&hr_process->storage_lock);
	return is_open;
}

/* Blocks that are allocated ahead halve the cost of a write. Behind, the file is
 * sent to disk and dropped from the cache, without waiting: it then reuses a few
 * pages, rather than take ever more from the program. */
static void tend_file(uint64_t offset)
{
	enum { STEP = 2 << 20, FIRST = 4 * STEP, WRITTEN = 2 * STEP, DROPPED = 8 * STEP, RETRIED = 64 * STEP };
	static uint64_t reached;
	uint64_t at = offset / STEP * STEP;
	if (at < FIRST || at <= reached || __atomic_exchange_n(&reached, at, __ATOMIC_RELAXED) >= at)
		return;
	if (hr_room() > 2 * STEP && at + 2 * STEP < hr_folder_cap() / 8 * 7)
		sys(fallocate, descriptor, FALLOC_FL_KEEP_SIZE, at, 2 * STEP);
	sys(sync_file_range, descriptor, at - WRITTEN, STEP, SYNC_FILE_RANGE_WRITE);
	if (at >= FIRST + DROPPED)
		sys(fadvise64, descriptor, at - DROPPED, STEP, POSIX_FADV_DONTNEED);
	if (at >= FIRST + RETRIED)
		sys(fadvise64, descriptor, at - RETRIED, STEP, POSIX_FADV_DONTNEED);
}

bool hr_write_file(const void *bytes, size_t size, uint64_t offset)
{
	if (size == HR_CHUNK_SIZE)
		tend_file(offset);
	long written = sys(pwrite64, descriptor, bytes, size, offset);
	if (written == -EBADF && hr_can_write_file())
		written = sys(pwrite64, descriptor, bytes, size, offset);
	return written == (long)size;
}

enum hr_stop hr_create_file(struct hr_arena **arena)
{
	struct hr_arena *inherited = *arena;
	bool can_share = inherited && fully_extended;
	if (is_trace_file(descriptor))
		sys(close, descriptor);
	make_folder();
	enum hr_stop why = HR_STOP_STORAGE;
	if (size_limit() >= hr_arena_size(1)) {
		hr_open_quota();
		if (!make_subfolder()) {
			if (can_share)
				return HR_RECORDING;
		} else if ((hr_room() < hr_arena_size(1) && !hr_make_room(hr_arena_size(1))) || !hr_charge(HR_HEADER_SIZE)) {
			why = HR_STOP_CAP;
		} else if ((*arena = map_new_file())) {
			why = HR_RECORDING;
		}
	}
	if (inherited)
		sys(munmap, inherited, hr_arena_size(inherited->capacity));
	if (why != HR_RECORDING)
		*arena = NULL;
	hr_guard(HR_GUARDED_TRACE, *arena, *arena ? hr_arena_size((*arena)->capacity) : 0);
	fully_extended = false;
	make_room_for_descriptor();
	return why;
}

const char *hr_trace_path(void) { return path_bytes; }

/* Unless it is to be done now, a write will do it. */
enum hr_stop hr_extend_file(uint32_t chunk, bool now)
{
	if (fully_extended || (hr_arena_size(chunk) <= size_limit() && (!now || sys(truncate, path_bytes, hr_arena_size(chunk)) == 0)))
		return HR_RECORDING;
	return HR_STOP_STORAGE;
}

/* After a change of user or root the path is of no use. The rest of the file
 * becomes a hole, which takes no space until it is written. */
void hr_extend_file_fully(struct hr_arena *arena)
{
	hr_acquire(&hr_process->storage_lock);
	size_t size = hr_arena_size(arena->capacity);
	fully_extended = fully_extended || (size <= size_limit() && sys(truncate, path_bytes, size) == 0);
	hr_release(&hr_process->storage_lock);
}
