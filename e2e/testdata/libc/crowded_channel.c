/* Whatever else is in a channel, a receiver follows the sender of what it read. */
// forms: pipe pair tcp unix pipe_shared pair_shared pipe_unseen_sender pipe_unseen_receiver pipe_stream pipe_parts pair_peek
// twin: a job is filled before it is sent
#include "channels.h"

#include <sys/uio.h>

enum { JOBS = 1000 };
static struct channel channel;
static FILE *stream;

static void send_job(long *job, int number)
{
	struct iovec halves[] = {{&job, 3}, {(char *)&job + 3, 5}};
	if (is("pipe_stream") && number % 2)
		CHECK(fwrite(&job, 8, 1, stream) == 1 && fflush(stream) == 0);
	else
		CHECK((is("pipe_parts") ? writev(channel.out, halves, 2) : write(channel.out, &job, 8)) == 8);
	if (is("pipe_unseen_sender"))
		raw_syscall(SYS_write, channel.out, (long)&(long *){NULL}, 8);
	if (is("pipe_unseen_receiver"))
		CHECK(write(channel.out, &(long *){NULL}, 8) == 8);
}

static void sender(void)
{
	for (int i = 0; i < JOBS; i++) {
		long *job = malloc(sizeof *job);
		*job = i;
		send_job(job, i);
		if (i % 4 == 0)
			sched_yield();
	}
}

static void receiver(void)
{
	for (int done = 0; done < JOBS;) {
		long *job;
		if (is("pair_peek")) {
			CHECK(recv(channel.in, &job, 8, MSG_PEEK) == 8);
			KEEP(*job);
		}
		CHECK(read(channel.in, &job, 8) == 8);
		if (job) {
			KEEP(*job);
			done++;
		}
		/* It drops the filler that follows each job. */
		if (is("pipe_unseen_receiver"))
			raw_syscall(SYS_read, channel.in, (long)&job, 8);
	}
}

static void senders(void) { together(sender, sender); }
static void receivers(void) { together(receiver, receiver); }

static void receive_twice(void)
{
	receiver();
	receiver();
}

static void send_last(void)
{
	long *job = malloc(sizeof *job);
	if (racy)
		send_job(job, 0);
	*job = 1; // first(job)
	if (!racy)
		send_job(job, 0);
}

static void receive_last(void)
{
	long *job = NULL;
	while (!job)
		CHECK(read(channel.in, &job, 8) == 8);
	KEEP(*job); // second(job)
}

int main(void)
{
	channel = make_channel();
	stream = fdopen(channel.out, "w");
	if (is("pipe_unseen_receiver"))
		together(sender, receiver);
	else
		together(senders, strstr(form, "shared") ? receivers : receive_twice);
	in_turn(send_last, receive_last);
}
