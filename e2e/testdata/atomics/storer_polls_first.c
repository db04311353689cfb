/* The first thread to poll a flag is the one that has just raised it. */
// twin: the message is written before the flag is raised
#include "case.h"

long message;
int *turn;

OUTLINE static void wait_for(int *place, int value)
{
	while (__atomic_load_n(place, __ATOMIC_ACQUIRE) != value)
		sched_yield();
}

static void sender(void)
{
	if (racy)
		__atomic_store_n(turn, 1, __ATOMIC_RELEASE);
	message = 7; // first(message)
	if (!racy)
		__atomic_store_n(turn, 1, __ATOMIC_RELEASE);
	wait_for(turn, 1);
}

static void receiver(void)
{
	wait_for(turn, 1);
	KEEP(message); // second(message)
}

int main(void)
{
	turn = calloc(1, sizeof *turn);
	in_turn(sender, receiver);
}
