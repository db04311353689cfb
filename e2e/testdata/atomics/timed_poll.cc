/* A flag is polled between sleeps, until a deadline. */
// twin: the message is written before the flag is raised
#include "case.h"

#include <atomic>
#include <chrono>
#include <thread>

using namespace std::chrono_literals;

int main()
{
	long message = 0;
	std::atomic<bool> ready{false};
	std::thread sender([&] {
		std::this_thread::sleep_for(5ms);
		if (racy)
			ready.store(true, std::memory_order_release);
		message = 1; // first(message)
		if (!racy)
			ready.store(true, std::memory_order_release);
	});
	for (auto deadline = std::chrono::steady_clock::now() + 1h; !ready.load(std::memory_order_acquire);) {
		CHECK(std::chrono::steady_clock::now() < deadline);
		std::this_thread::sleep_for(1ms);
	}
	KEEP(message); // second(message)
	sender.join();
}
