/* A cache counts references to its objects, and drops them without its lock, so two
 * workers can both think that theirs was the last. Hot against hot, spread over many heap objects. */
#include "bug.h"

enum { OBJECTS = 1024, PAGE_SIZE = 2048 };

struct object {
	int references;
	char page[PAGE_SIZE];
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *cache[OBJECTS];
_Thread_local long cleanups;

static struct object *open_entity(uint32_t url)
{
	pthread_mutex_lock(&cache_lock);
	if (!cache[url]) {
		cache[url] = allocate(1, sizeof *cache[url]);
		memcpy(cache[url]->page, excerpt(url, PAGE_SIZE), PAGE_SIZE);
	}
	struct object *object = cache[url];
	object->references++; /* RACE */
	pthread_mutex_unlock(&cache_lock);
	return object;
}

static void close_entity(struct object *object)
{
	if (--object->references == 0) /* RACE */
		cleanups++;
}

static void *work(void *id)
{
	(void)id;
	uint64_t sum = 0;
	for (long job; accept_job(&job);) {
		uint64_t state = draw(job, UINT32_MAX);
		struct object *object = open_entity(next_skewed(&state, OBJECTS));
		sum += serve_page(job, object->page, PAGE_SIZE);
		close_entity(object);
		sum += hash_bytes(excerpt(job, 512), 512);
	}
	return hand_in(sum);
}

int main(int argc, char **argv)
{
	prepare(argc, argv, 115000);
	run_workers(work);
	return print_total();
}
