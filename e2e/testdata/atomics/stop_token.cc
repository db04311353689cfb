/* A request to stop, which a worker polls for. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <stop_token>

std::stop_source source;
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		source.request_stop();
	message = 1; // first(message)
	if (!racy)
		source.request_stop();
}

static void receiver()
{
	for (std::stop_token token = source.get_token(); !token.stop_requested();)
		sched_yield();
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
