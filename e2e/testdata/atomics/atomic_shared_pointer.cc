/* A shared pointer that is published through an atomic. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <atomic>
#include <memory>

std::atomic<std::shared_ptr<int>> published;
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		published.store(std::make_shared<int>(7));
	message = 1; // first(message)
	if (!racy)
		published.store(std::make_shared<int>(7));
}

static void receiver()
{
	while (!published.load())
		sched_yield();
	CHECK(*published.load() == 7);
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
