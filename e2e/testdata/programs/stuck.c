/* Deadlocks, and waits that only look like one. The argument chooses. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* Longer than it takes to report a process whose threads all sleep. */
enum { LONG = 2 };

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t ready = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spin;
static pthread_barrier_t both;
static sem_t posts;
static int word;
static volatile sig_atomic_t ticks;

static pthread_t start(void *(*routine)(void *))
{
	pthread_t thread;
	pthread_create(&thread, NULL, routine, NULL);
	return thread;
}

static void *forwards(void *unused)
{
	pthread_mutex_lock(&left);
	pthread_barrier_wait(&both);
	pthread_mutex_lock(&right);
	return unused;
}

static void *backwards(void *unused)
{
	pthread_mutex_lock(&right);
	pthread_barrier_wait(&both);
	pthread_mutex_lock(&left);
	return unused;
}

static void *reads_then_locks(void *unused)
{
	pthread_rwlock_rdlock(&table);
	pthread_barrier_wait(&both);
	pthread_mutex_lock(&left);
	return unused;
}

static void *signals_then_locks(void *unused)
{
	pthread_mutex_lock(&right);
	pthread_cond_signal(&ready);
	pthread_mutex_lock(&left);
	return unused;
}

static void *locks(void *unused) { return pthread_mutex_lock(&left), unused; }
static void *unlocks_later(void *unused) { return sleep(LONG), pthread_mutex_unlock(&left), unused; }
static void post(int signal) { sem_post(&posts), (void)signal; }
static void post_from_timer(union sigval value) { sem_post(&posts), (void)value; }
static void tick(int signal) { ticks = signal; }

static void invert(void)
{
	pthread_t first = start(forwards);
	start(backwards);
	pthread_join(first, NULL);
}

static struct timespec later(void)
{
	struct timespec time;
	clock_gettime(CLOCK_REALTIME, &time);
	time.tv_sec += LONG;
	return time;
}

int main(int argc, char **argv)
{
#define CASE(name) if (argc > 1 && strcmp(argv[1], name) == 0)
	pthread_barrier_init(&both, NULL, 2);
	pthread_spin_init(&spin, 0);
	sem_init(&posts, 0, 0);
	struct timespec limit = later();

	CASE("inversion") invert();
	CASE("swapped") {
		start(backwards);
		pthread_join(start(forwards), NULL);
	}
	CASE("child") {
		if (fork() == 0)
			invert();
		wait(NULL);
	}
	CASE("bystander") {
		start(forwards), start(backwards);
		for (;;)
			usleep(20000);
	}
	CASE("interrupted") {
		signal(SIGALRM, tick);
		setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
		start(backwards);
		forwards(NULL);
	}
	CASE("abandoned") {
		start(forwards), start(backwards);
		sleep(1);
	}
	CASE("relock") pthread_mutex_lock(&left), locks(NULL);
	CASE("spin") pthread_spin_lock(&spin), pthread_spin_lock(&spin);
	CASE("rwlock") {
		pthread_mutex_lock(&left);
		start(reads_then_locks);
		pthread_barrier_wait(&both);
		pthread_rwlock_wrlock(&table);
	}
	CASE("join") pthread_mutex_lock(&left), pthread_join(start(locks), NULL);
	CASE("ended") pthread_join(start(locks), NULL), locks(NULL);
	CASE("semaphore") sem_wait(&posts);
	CASE("barrier") pthread_barrier_wait(&both);
	CASE("condition") pthread_mutex_lock(&left), pthread_cond_wait(&ready, &left);
	CASE("woken") {
		pthread_mutex_lock(&left), pthread_mutex_lock(&right);
		start(signals_then_locks);
		pthread_cond_wait(&ready, &right);
	}
	CASE("futex") syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);

	CASE("timed") {
		pthread_mutex_lock(&left);
		pthread_t waiter = start(locks);
		pthread_mutex_lock(&right);
		pthread_cond_timedwait(&ready, &right, &limit);
		pthread_mutex_unlock(&left);
		pthread_join(waiter, NULL);
	}
	CASE("unlocked") pthread_mutex_lock(&left), start(unlocks_later), locks(NULL);
	CASE("handler") {
		signal(SIGALRM, post);
		alarm(LONG);
		while (sem_wait(&posts) != 0) {}
	}
	CASE("timer") {
		timer_t timer;
		timer_create(CLOCK_REALTIME, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post_from_timer}, &timer);
		timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = limit}, NULL);
		sem_wait(&posts);
	}
	CASE("shared") {
		sem_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		sem_init(shared, 1, 0);
		if (fork() == 0)
			sleep(LONG), sem_post(shared), _exit(0);
		sem_wait(shared);
	}
	CASE("refused") {
		pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
		pthread_mutex_lock(&checked);
		if (pthread_mutex_lock(&checked) != EDEADLK || pthread_join(pthread_self(), NULL) != EDEADLK)
			return 1;
	}
	puts("done");
}
