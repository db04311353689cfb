/* A packaged task, whose shared future is polled. */
// flags: -std=c++20
// forms: waiting late
// twin: the message is written before the other thread is told
#include "case.h"

#include <future>

std::packaged_task<int()> task([] { return 7; });
std::shared_future<int> future = task.get_future();
long message;

static void sender()
{
	if (is("waiting"))
		usleep(3000);
	if (racy)
		task();
	message = 1; // first(message)
	if (!racy)
		task();
}

static void receiver()
{
	while (future.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
	}
	CHECK(future.get() == 7);
	KEEP(message); // second(message)
}

int main() { (is("late") ? in_turn : together)(sender, receiver); }
