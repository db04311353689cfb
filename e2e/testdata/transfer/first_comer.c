/* Initialisation by whichever thread comes first is a race, and no transfer. */
#include "case.h"

long *instance;

OUTLINE static long *get(void)
{
	long *found = instance; // second(instance)
	if (!found)
		instance = found = calloc(1, sizeof *found); // first(instance)
	return found;
}

static void use(void) { KEEP(*get()); }

int main(void) { in_turn(use, use); }
