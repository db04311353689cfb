// The same through the C++ library.
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "scenario.h"
#undef lock
#undef unlock

using namespace std::chrono_literals;
using guard = std::lock_guard<std::mutex>;
static std::mutex left, right;

SCENARIO(guards_hide_race)
{
	std::thread other([] {
		std::this_thread::sleep_for(5ms);
		{ guard held(left); }
		value = 1; // marks guards_hide_race
	});
	value = 2; // marks guards_hide_race
	{ guard held(left); }
	other.join();
}

SCENARIO(guards_deadlock)
{
	std::thread other([] {
		std::this_thread::sleep_for(5ms);
		guard first(right);
		guard second(left); // marks guards_deadlock
	});
	{
		guard first(left);
		guard second(right); // marks guards_deadlock
	}
	other.join();
}

SCENARIO(scoped_locks)
{
	std::thread other([] {
		std::this_thread::sleep_for(5ms);
		std::scoped_lock held(right, left);
	});
	{ std::scoped_lock held(left, right); }
	other.join();
}

SCENARIO(future_orders)
{
	auto result = std::async(std::launch::async, [] { value = 3; guard held(left); });
	{ guard held(left); }
	result.get();
	KEEP(value);
}
