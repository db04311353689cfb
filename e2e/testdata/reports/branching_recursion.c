/* A walk of a large tree has more stacks than are worth telling apart, but its races keep their callers. */
// twin: the first thread is joined first
#include "case.h"

enum { DEPTH = 18 };
static char *leaves;

OUTLINE static void visit(int depth, size_t index)
{
	if (depth == DEPTH) {
		leaves[index] = 1; // first(leaf)
		return;
	}
	visit(depth + 1, 2 * index);
	visit(depth + 1, 2 * index + 1);
	KEEP(0);
}

static void walker(void) { visit(0, 0); }
static void reader(void) { KEEP(leaves[(1 << DEPTH) - 77]); } // second(leaf)

int main(void)
{
	leaves = malloc(1 << DEPTH);
	in_turn_or_joined(walker, reader);
}
