/* The barrier of C++20, with a completion step. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <barrier>

int phases;
std::barrier barrier(2, []() noexcept { phases++; });
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		(void)barrier.arrive();
	message = 1; // first(message)
	if (!racy)
		(void)barrier.arrive();
}

static void receiver()
{
	barrier.arrive_and_wait();
	CHECK(phases == 1);
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
