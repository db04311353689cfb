/* Work split with std::async, whose results are strings. */
// twin: the last part is read after its future is ready
#include "case.h"

#include <future>
#include <string>
#include <vector>

long parts[4];

static std::string work(int part)
{
	parts[part] = part; // first(part)
	return std::string(40, 'a' + part);
}

int main()
{
	std::vector<std::future<std::string>> results;
	for (int i = 0; i < 4; i++)
		results.push_back(std::async(std::launch::async, work, i));
	for (int i = 0; i < 4; i++) {
		if (!racy || i < 3)
			CHECK(results[i].get().back() == 'a' + i);
		KEEP(parts[i]); // second(part)
	}
}
