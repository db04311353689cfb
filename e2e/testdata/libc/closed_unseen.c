/* A descriptor is new even if the last of its number was closed by a raw system call, as libuv's are. */
// forms: mkstemp tmpfile opendir passed
// twin: the threads share nothing but the number
#include "case.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>

static int pair[2], number;
int shared;
static union {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
} control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
static char name[] = "unseenXXXXXX";
static struct iovec part = {name, 1};
static struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};

static void earlier(void)
{
	shared = 1; // first(shared)
	int fd = open("/dev/null", O_RDONLY);
	CHECK(fd == number && lseek(fd, 0, SEEK_SET) == 0);
	raw_syscall(SYS_close, fd, 0, 0);
}

static void later(void)
{
	if (is("mkstemp"))
		CHECK(mkstemp(name) == number && unlink(name) == 0);
	else if (is("tmpfile"))
		CHECK(fileno(tmpfile()) == number);
	else if (is("opendir"))
		CHECK(dirfd(opendir("/")) == number);
	else
		CHECK(recvmsg(pair[1], &message, 0) == 1);
	CHECK(close(number) == 0);
	if (racy)
		KEEP(shared); // second(shared)
}

int main(void)
{
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && sendmsg(pair[0], &message, 0) == 1);
	number = pair[1] + 1;
	in_turn(earlier, later);
}
