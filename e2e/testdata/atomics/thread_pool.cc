/* A pool of threads runs closures, and the caller polls a count of those left. */
// flags: -std=c++20
// twin: a job's result is written before it is counted as done
#include "case.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

class Pool {
	std::mutex mutex;
	std::condition_variable_any changed;
	std::deque<std::function<void()>> jobs;
	std::vector<std::jthread> workers;

	void work(std::stop_token stop)
	{
		for (std::unique_lock held(mutex); changed.wait(held, stop, [this] { return !jobs.empty(); }); held.lock()) {
			auto job = std::move(jobs.front());
			jobs.pop_front();
			held.unlock();
			job();
		}
	}

public:
	Pool()
	{
		for (int i = 0; i < 3; i++)
			workers.emplace_back([this](std::stop_token stop) { work(stop); });
	}

	void add(std::function<void()> job)
	{
		std::lock_guard held(mutex);
		jobs.push_back(std::move(job));
		changed.notify_one();
	}
};

int main()
{
	std::vector<long> results(100);
	std::atomic<int> left = results.size();
	Pool pool;
	for (long &result : results)
		pool.add([&] {
			if (racy)
				left--;
			result = 1; // first(result)
			if (!racy)
				left--;
		});
	while (left)
		std::this_thread::yield();
	for (long &result : results)
		KEEP(result); // second(result)
}
