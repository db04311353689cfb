/* The latch of C++20. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <latch>

std::latch latch(2);
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		latch.count_down();
	message = 1; // first(message)
	if (!racy)
		latch.count_down();
}

static void receiver()
{
	latch.arrive_and_wait();
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
