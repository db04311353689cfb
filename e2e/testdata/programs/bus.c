/* Meets a bus error of its own, under the action that its form names. */
#include "case.h"

static void leave(int number) { _exit(number); }

int main(void)
{
	struct sigaction before;
	CHECK(sigaction(SIGBUS, NULL, &before) == 0 && before.sa_handler == SIG_DFL && !(before.sa_flags & SA_SIGINFO));
	if (is("handled") || is("restored"))
		CHECK(signal(SIGBUS, leave) == SIG_DFL);
	if (is("restored"))
		CHECK(signal(SIGBUS, SIG_DFL) == leave);
	if (is("raised"))
		return raise(SIGBUS);
	return *(volatile char *)mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
}
