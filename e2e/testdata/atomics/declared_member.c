/* A member of a global is a flag if debug information says that it is atomic. */
// except: stripped
// twin: the message is written before the flag is raised
#include "case.h"

#include <stdatomic.h>

struct {
	long message;
	struct {
		int unused;
		atomic_int ready;
	} inner;
} server;

static void sender(void)
{
	if (racy)
		atomic_store_explicit(&server.inner.ready, 1, memory_order_release);
	server.message = 7; // first(message)
	if (!racy)
		atomic_store_explicit(&server.inner.ready, 1, memory_order_release);
}

static void receiver(void)
{
	if (atomic_load_explicit(&server.inner.ready, memory_order_acquire))
		KEEP(server.message); // second(message)
}

int main(void) { in_turn(sender, receiver); }
