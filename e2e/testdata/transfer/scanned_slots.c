/* Tasks are dispatched through an array that the worker walks over, and come back to a pool through another. */
// twin: the worker has finished with a task when it gives it back
#include "case.h"

enum { TASKS = 40 };
struct task {
	long argument, result;
} *sent[TASKS], *returned[TASKS];

static void dispatcher(void)
{
	for (long i = 0; i < TASKS; i++) {
		struct task *task = malloc(sizeof *task);
		task->argument = i;
		__atomic_store_n(&sent[i], task, __ATOMIC_RELEASE);
	}
	pass(0);
	await(1);
	for (long i = 0; i < TASKS; i++) {
		struct task *task = __atomic_load_n(&returned[i], __ATOMIC_ACQUIRE);
		KEEP(task->result); // second(result)
		task->argument = 0;
	}
}

static void worker(void)
{
	await(0);
	for (long i = 0; i < TASKS; i++) {
		struct task *task = __atomic_load_n(&sent[i], __ATOMIC_ACQUIRE);
		task->result = task->argument;
		__atomic_store_n(&returned[i], task, __ATOMIC_RELEASE);
		if (racy)
			task->result = 0; // first(result)
	}
	pass(1);
}

int main(void) { together(dispatcher, worker); }
