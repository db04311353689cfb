/* subject SCENARIO [COLLECTOR...] starts the collector as the injected runtime
 * does, plays a scenario, and prints "TID PAYLOAD" for each PTWRITE. Without a
 * collector it runs no PTWRITE, which checks the scenario itself. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static int traced;
static char *self;

static void expect(uint64_t payload)
{
	char line[64];
	int size = snprintf(line, sizeof line, "%d %lx\n", gettid(), payload);
	assert(write(1, line, size) == size);
}

static void emit(uint64_t payload)
{
	if (traced)
		asm volatile("ptwriteq %0" ::"r"(payload));
	expect(payload);
}

static void start_collector(char **command)
{
	int answer[2];
	char line[512] = "";
	assert(pipe(answer) == 0);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	snprintf(line, sizeof line, "%d", getpid());
	setenv("SUBJECT", line, 1);
	if (fork() == 0) {
		if (fork() == 0 && setsid() && dup2(answer[1], 1) == 1 && close(answer[1]) == 0)
			execv(command[0], command);
		_exit(0);
	}
	wait(NULL);
	close(answer[1]);
	memset(line, 0, sizeof line);
	assert(read(answer[0], line, sizeof line - 1) > 0);
	traced = strcmp(line, "ok\n") == 0;
	if (!traced)
		fputs(line, stderr), exit(3);
}

static void forms(void)
{
	static uint64_t table[40] = {0x1111111122222222, 2, 3, [39] = 39};
	static __thread uint64_t local = 77;
	uint64_t stacked = 0xfedcba9876543210;
	if (!traced)
		return;
#define FORM(code, payload) \
	do { asm volatile(code ::"D"(table), "S"(1l), "m"(table), "m"(stacked), "m"(local) : "r9", "r12", "r13", "rax"); expect(payload); } while (0)
	FORM("mov $-2, %%rax; ptwrite %%rax", -2);
	FORM("mov $-2, %%rax; ptwrite %%eax", 0xfffffffe);
	FORM("mov $-3, %%r9; ptwrite %%r9d", 0xfffffffd);
	FORM("ptwriteq (%0)", table[0]);
	FORM("ptwritel 4(%0)", 0x11111111);
	FORM("ptwriteq 312(%0)", 39);
	FORM("lea 16(%0), %%r13; ptwriteq -8(%%r13)", 2);
	FORM("mov %0, %%r12; ptwriteq (%%r12)", table[0]);
	FORM("mov %1, %%r12; ptwriteq 8(%0,%%r12,8)", 3);
	FORM("mov %0, %%rax; shr $3, %%rax; ptwriteq 8(,%%rax,8)", 2);
	FORM("ptwriteq %2", table[0]);
	FORM("ptwriteq %3", stacked);
	FORM("ptwriteq %4", 77);
}

static void *count(void *times)
{
	for (long i = 0; i < (long)times; i++)
		emit((uint64_t)gettid() << 32 | i);
	return NULL;
}

static pthread_barrier_t together;

static void *count_together(void *times)
{
	pthread_barrier_wait(&together);
	return count(times);
}

static void crowd(int size, long times)
{
	pthread_t ids[size];
	pthread_barrier_init(&together, NULL, size);
	emit(1);
	for (int i = 0; i < size; i++)
		assert(pthread_create(&ids[i], NULL, count_together, (void *)times) == 0);
	for (int i = 0; i < size; i++)
		pthread_join(ids[i], NULL);
	emit(2);
}

static void threads(void) { crowd(6, 1000); }
static void thousand(void) { crowd(1000, 3); }

static int status_of(pid_t child, int options)
{
	int status;
	assert(waitpid(child, &status, options) == child);
	return status;
}

static void set_blocked(int how)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(how, &all, NULL);
}

static int blocks_ill(void)
{
	sigset_t now;
	pthread_sigmask(SIG_BLOCK, NULL, &now);
	return sigismember(&now, SIGILL);
}

static void after_exec(void)
{
	char status[4096] = "";
	assert(fread(status, 1, sizeof status - 1, fopen("/proc/self/status", "r")) > 0);
	assert(strstr(status, "TracerPid:\t0\n") && blocks_ill());
	exit(9);
}

static void *exec_self(void *unused)
{
	set_blocked(SIG_BLOCK);
	emit(6);
	execl(self, self, "after_exec", NULL);
	return unused;
}

static void processes(void)
{
	pid_t child;
	if ((child = fork()) == 0)
		emit(3), _exit(7);
	assert(WEXITSTATUS(status_of(child, 0)) == 7);
	if ((child = vfork()) == 0)
		exec_self(NULL);
	assert(WEXITSTATUS(status_of(child, 0)) == 9 && !blocks_ill());
	if ((child = fork()) == 0)
		pthread_create(&(pthread_t){0}, NULL, exec_self, NULL), pause();
	assert(WEXITSTATUS(status_of(child, 0)) == 9);
	if ((child = fork()) == 0)
		raise(SIGSTOP), emit(4), _exit(8);
	assert(WIFSTOPPED(status_of(child, WUNTRACED)));
	usleep(20000);
	assert(waitpid(child, NULL, WNOHANG) == 0);
	kill(child, SIGCONT);
	assert(WEXITSTATUS(status_of(child, 0)) == 8);
	if ((child = fork()) == 0)
		usleep(20000), _exit(0);
	assert(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, 80) == 0);
	if (fork() == 0)
		usleep(50000), emit(5), _exit(0);
}

static volatile siginfo_t seen;
static volatile int handled, was_blocked;
static sigjmp_buf back;

static void handle(int signal, siginfo_t *info, void *context)
{
	seen = *info;
	was_blocked = sigismember(&((ucontext_t *)context)->uc_sigmask, SIGILL);
	emit(signal);
	assert(blocks_ill());
	handled++;
	if (info->si_code > 0 && signal != SIGALRM)
		siglongjmp(back, 1);
}

static void *stay_blocked(void *unused)
{
	count((void *)3);
	assert(blocks_ill());
	return unused;
}

static void signals(void)
{
	struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, now;
	sigfillset(&action.sa_mask);
	for (int *signal = (int[]){SIGILL, SIGSEGV, SIGALRM, SIGUSR1, 0}; *signal; signal++)
		sigaction(*signal, &action, NULL);
	set_blocked(SIG_BLOCK);
	pthread_t id;
	pthread_create(&id, NULL, stay_blocked, NULL);
	pthread_join(id, NULL);

	sigset_t all_but_alarm;
	sigfillset(&all_but_alarm);
	sigdelset(&all_but_alarm, SIGALRM);
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
	sigsuspend(&all_but_alarm);
	assert(handled == 1 && was_blocked && blocks_ill());

	sigqueue(getpid(), SIGILL, (union sigval){42});
	emit(1);
	assert(handled == 1);
	set_blocked(SIG_UNBLOCK);
	assert(handled == 2 && seen.si_code == SI_QUEUE && seen.si_int == 42 && !blocks_ill());

	sigqueue(getpid(), SIGUSR1, (union sigval){43});
	assert(handled == 3 && seen.si_int == 43 && !was_blocked && !blocks_ill());
	if (!sigsetjmp(back, 1))
		asm volatile("ud2");
	assert(handled == 4 && seen.si_signo == SIGILL && seen.si_code == ILL_ILLOPN);
	if (traced) {
		char *denied = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (!sigsetjmp(back, 1))
			asm volatile("ptwriteq (%0)" ::"r"(denied));
		assert(seen.si_signo == SIGSEGV && seen.si_addr == denied && seen.si_code == SEGV_ACCERR);
	}

	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		set_blocked(SIG_BLOCK);
		asm volatile("ud2");
	}
	assert(WTERMSIG(status_of(child, 0)) == SIGILL);

	signal(SIGILL, SIG_IGN);
	emit(2);
	raise(SIGILL);
	sigaction(SIGILL, NULL, &now);
	assert(now.sa_handler == SIG_IGN);
}

static volatile int turn;

static void *spin(void *mine)
{
	while (turn != (long)mine)
		if (traced)
			asm volatile("ptwriteq %rax");
	turn--;
	return NULL;
}

static void spinners(void)
{
	pthread_t ids[16];
	for (long i = 0; i < 16; i++)
		pthread_create(&ids[i], NULL, spin, (void *)(i + 1));
	turn = 16;
	for (int i = 0; i < 16; i++)
		pthread_join(ids[i], NULL);
}

int main(int argc, char **argv)
{
	self = argv[0];
	if (argc > 2)
		start_collector(argv + 2);
#define PLAY(scenario) if (strcmp(argv[1], #scenario) == 0) return scenario(), 0
	PLAY(forms);
	PLAY(threads);
	PLAY(thousand);
	PLAY(processes);
	PLAY(after_exec);
	PLAY(signals);
	PLAY(spinners);
	return 2;
}
