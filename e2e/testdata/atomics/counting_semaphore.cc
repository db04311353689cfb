/* The semaphore of C++20. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <semaphore>

std::counting_semaphore<4> tokens(0);
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		tokens.release();
	message = 1; // first(message)
	if (!racy)
		tokens.release();
}

static void receiver()
{
	tokens.acquire();
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
