/* A pointer is sent through the kernel, directly or by way of a third thread. */
// forms: pipe pair eventfd tcp udp unix pipe_relayed pair_relayed eventfd_relayed tcp_relayed
// twin: the job is filled before it is sent
#include "channels.h"

static struct channel near, far;

static void send_job(int fd, long *job) { CHECK(write(fd, &job, sizeof job) == sizeof job); }

static long *receive_job(int fd)
{
	long *job;
	CHECK(read(fd, &job, sizeof job) == sizeof job);
	return job;
}

static void sender(void)
{
	long *job = malloc(sizeof *job);
	if (racy)
		send_job(near.out, job);
	*job = 1; // first(job)
	if (!racy)
		send_job(near.out, job);
}

static void relay(void) { send_job(far.out, receive_job(near.in)); }
static void receiver(void) { KEEP(*receive_job(far.in)); } // second(job)
static void exchange(void) { together(sender, receiver); }

int main(void)
{
	near = far = make_channel();
	if (strstr(form, "relayed")) {
		far = make_channel();
		together(exchange, relay);
	} else {
		exchange();
	}
}
