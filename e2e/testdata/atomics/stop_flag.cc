/* A worker counts rounds until an atomic tells it to stop. */
// twin: the count is read after the join
#include "case.h"

#include <atomic>
#include <thread>

int main()
{
	long rounds = 0;
	std::atomic<bool> stop{false};
	std::thread worker([&] {
		do {
			KEEP(++rounds); // first(rounds)
			usleep(100);
		} while (!stop.load());
	});
	usleep(3000);
	stop = true;
	if (!racy)
		worker.join();
	KEEP(rounds); // second(rounds)
	if (racy)
		worker.join();
}
