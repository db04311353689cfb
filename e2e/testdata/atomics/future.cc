/* A promise, and its future. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <future>

std::promise<int> promise;
std::future<int> future = promise.get_future();
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		promise.set_value(7);
	message = 1; // first(message)
	if (!racy)
		promise.set_value(7);
}

static void receiver()
{
	CHECK(future.get() == 7);
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
