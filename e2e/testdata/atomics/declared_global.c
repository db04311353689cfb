/* The same for a global of C11. */
// except: stripped
// twin: the message is written before the flag is raised
#include "case.h"

#include <stdatomic.h>

atomic_int ready;
long message;

static void sender(void)
{
	if (racy)
		atomic_store_explicit(&ready, 1, memory_order_release);
	message = 7; // first(message)
	if (!racy)
		atomic_store_explicit(&ready, 1, memory_order_release);
}

static void receiver(void)
{
	if (atomic_load_explicit(&ready, memory_order_acquire))
		KEEP(message); // second(message)
}

int main(void) { in_turn(sender, receiver); }
