/* A join sizes its cache by the fields that bear its statement's number, with no lock, while
 * an insert stamps them with its own. Two rare branches of one hot loop, three times in the
 * second half of a run that locks all the time. */
#include "bug.h"

enum { STATEMENT_SIZE = 512, FIELDS = 12, JOINS = 3 };

static pthread_mutex_t fields_lock = PTHREAD_MUTEX_INITIALIZER;
static struct field {
	long statement;
	int width;
} *fields;
_Thread_local long cache_size;

static inline void size_join_cache(long job)
{
	for (int i = 0; i < FIELDS; i++)
		if (fields[i].statement <= job) /* RACE */
			cache_size += fields[i].width;
	stall();
}

static inline void stamp_fields(long job)
{
	pthread_mutex_lock(&fields_lock);
	for (int i = 0; i < FIELDS; i++)
		fields[i].statement = job; /* RACE */
	pthread_mutex_unlock(&fields_lock);
}

static void *work(void *id)
{
	(void)id;
	long period = jobs / (2 * JOINS) + 1;
	uint64_t sum = 0;
	for (long job; accept_job(&job);) {
		long step = job > jobs / 2 ? job % period - period / 2 : -1;
		if (step == 0)
			size_join_cache(job);
		else if (step == 1)
			stamp_fields(job);
		sum += run_statement(job, STATEMENT_SIZE);
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 900000);
	open_tables();
	fields = allocate(FIELDS, sizeof *fields);
	for (int i = 0; i < FIELDS; i++)
		fields[i].width = 4 + i;
	run_workers(work);
	return print_total();
}
