/* A pointer that is loaded once, with no waiting, hands over the object that it points at. */
// forms: heap static stack
// twin: the object is filled before it is sent
#include "case.h"

struct settings {
	long limit, level;
} fixed, *current;

OUTLINE static void publish(struct settings *settings) { __atomic_store_n(&current, settings, __ATOMIC_RELEASE); }

static void sender(void)
{
	struct settings local, *settings = is("heap") ? malloc(sizeof local) : is("static") ? &fixed : &local;
	KEEP(settings);
	settings->limit = 1;
	settings->level = 2;
	publish(settings);
	if (racy)
		settings->level = 3; // first(level)
	pass(0);
	await(1);
}

static void receiver(void)
{
	await(0);
	struct settings *settings = __atomic_load_n(&current, __ATOMIC_ACQUIRE);
	KEEP(settings->limit);
	KEEP(settings->level); // second(level)
	pass(1);
}

int main(void) { together(sender, receiver); }
