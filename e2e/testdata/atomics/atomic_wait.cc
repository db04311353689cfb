/* Waiting on an atomic, as C++20 does. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <atomic>

auto *state = new std::atomic<int>;

static void tell()
{
	state->store(2, std::memory_order_release);
	state->notify_one();
}

long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		tell();
	message = 1; // first(message)
	if (!racy)
		tell();
}

static void receiver()
{
	state->wait(0, std::memory_order_acquire);
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
