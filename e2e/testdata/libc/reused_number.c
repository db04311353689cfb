/* A descriptor has nothing to do with an earlier one of its number. */
// forms: open raw stream folder vfork
// twin: the tenants share nothing but the number
#include "case.h"

#include <dirent.h>
#include <fcntl.h>

static int kept;
int shared;

static void tenant(void)
{
	if (racy)
		shared = 1; // first(shared) second(shared)
	FILE *stream = is("stream") ? tmpfile() : NULL;
	DIR *folder = is("folder") ? opendir("/") : NULL;
	int fd = stream ? fileno(stream) : folder ? dirfd(folder) : is("raw") ? (int)raw_syscall(SYS_dup, kept, 0, 0) : open("/dev/null", O_RDONLY);
	CHECK(fd == kept + 1 && lseek(fd, 0, SEEK_SET) == 0 && lseek(kept, 0, SEEK_SET) == 0);
	CHECK((stream ? fclose(stream) : folder ? closedir(folder) : close(fd)) == 0);
	if (is("vfork")) {
		pid_t child = vfork();
		if (child == 0)
			_exit(close(kept));
		await_success(child);
	}
}

int main(void)
{
	kept = open("/dev/null", O_RDONLY);
	in_turn(tenant, tenant);
}
