/* An address is handed over by a release store and an acquire load. */
#include "case.h"

int *mailbox;

OUTLINE static void sender(void)
{
	int *message = malloc(sizeof *message);
	*message = 7;
	__atomic_store_n(&mailbox, message, __ATOMIC_RELEASE);
}

OUTLINE static void receiver(void)
{
	int *message;
	while (!(message = __atomic_load_n(&mailbox, __ATOMIC_ACQUIRE)))
		sched_yield();
	CHECK(*message == 7);
}

int main(void)
{
	in_turn(sender, receiver);
	return 0;
}
