/* The controller of budget mode. Time earns credit, and threads pay for what they
 * trace. Credit above a reserve goes on bursts; the reserve keeps windows open after cold code. */
#include "runtime.h"

#include <time.h>

#define MILLION 1000000
#define RESERVE HR_MICROSECONDS(500)
#define MOST_DEBT HR_MICROSECONDS(3000)
/* What synchronisation may cost beyond its share before that closes a window. */
#define MOST_STRAIN HR_MICROSECONDS(200)
#define MOST_STRAIN_FOR_BURST HR_MICROSECONDS(50)
#define HEAD_START HR_MICROSECONDS(15)
#define GOVERN_EVERY HR_MICROSECONDS(250)
#define FIRST_ACCOUNT HR_MICROSECONDS(5000)
#define SECOND HR_MICROSECONDS(MILLION)
#define ONE_THREAD 16

union hr_window hr_window __attribute__((aligned(64)));
static uint64_t millionths;

static bool parse_percentage(const char *text, uint64_t *parsed)
{
	const char *start = text;
	uint64_t whole = hr_parse_number(&text), fraction = hr_parse_fraction(&text, MILLION / 100);
	bool has_digits = text > start + (*start == '.');
	for (text += *text == '%'; *text == ' ' || *text == '\r';)
		text++;
	if (!has_digits || *text || whole > 100 || whole * (MILLION / 100) + fraction > MILLION)
		return false;
	*parsed = whole * (MILLION / 100) + fraction;
	return true;
}

static void set_window(bool is_open)
{
	union hr_window next = {.is_open = is_open, .is_gap = !is_open, .number = hr_window.number + is_open ?: 1};
	__atomic_store_n(&hr_window.whole, next.whole, __ATOMIC_SEQ_CST);
}

void hr_configure_budget(const char *setting)
{
	millionths = hr_config.budget;
	if (millionths)
		set_window(false);
	if (*setting && !millionths)
		hr_say("HARDRACE_BUDGET is ignored, since this program was instrumented without --budget", "", "");
	else if (*setting && !parse_percentage(setting, &millionths))
		hr_say("HARDRACE_BUDGET=", setting, " is ignored; give a percentage from 0 to 100, such as 1%");
}

static uint64_t nanoseconds(int clock)
{
	struct timespec time = {0};
	sys(clock_gettime, clock, &time);
	return (uint64_t)time.tv_sec * 1000 * MILLION + (uint64_t)time.tv_nsec;
}

/* Exact enough, and free of overflow, for a fraction of up to some millions. */
static uint64_t scaled(uint64_t value, uint64_t times, uint64_t over) { return value / over * times + value % over * times / over; }

static void record_measures(struct hr_context *cx, uint64_t now)
{
	enum { UNIT = 1 << 16 };
	struct hr_budget *budget = &hr_process->budget;
	uint64_t wall = nanoseconds(CLOCK_MONOTONIC), cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
	uint64_t passed = wall - budget->accounted_wall, width = (cpu - budget->accounted_cpu) * ONE_THREAD / (passed ?: 1);
	uint64_t tick = passed / ((now - budget->accounted_at) / UNIT + 1);
	budget->width = width > ONE_THREAD ? width : ONE_THREAD;
	budget->accounted_at = now;
	budget->accounted_wall = wall;
	budget->accounted_cpu = cpu;
	for (uint64_t measure = 0; measure < HR_MEASURES; measure++) {
		uint64_t amount = __atomic_exchange_n(&budget->measures[measure], 0, __ATOMIC_RELAXED);
		if (amount)
			hr_record_event(cx, VIA(ACCOUNT, ""), measure, measure < HR_BURSTS ? scaled(amount, tick, UNIT) : amount);
	}
}

void hr_begin_budget(struct hr_context *cx)
{
	uint64_t now = __builtin_ia32_rdtsc();
	hr_process->budget = (struct hr_budget){
		.credit = millionths ? RESERVE : 0,
		.width = ONE_THREAD,
		.governed_at = now,
		.accounted_at = now,
		.account_every = FIRST_ACCOUNT,
		.accounted_wall = nanoseconds(CLOCK_MONOTONIC),
		.accounted_cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID),
	};
	set_window(false);
	hr_start_quiet(cx);
	/* So that the report gives the budget however soon the process dies. */
	hr_record_event(cx, VIA(RESUME, ""), 0, hr_window.number);
	hr_record_event(cx, VIA(ACCOUNT, ""), HR_ELAPSED, MILLION / 10);
	hr_record_event(cx, VIA(ACCOUNT, ""), HR_ALLOWED, millionths / 10);
}

static bool take_turn(void) { return !__atomic_exchange_n(&hr_process->budget.is_governed, true, __ATOMIC_ACQUIRE); }
static void end_turn(void) { __atomic_store_n(&hr_process->budget.is_governed, false, __ATOMIC_RELEASE); }

static void relieve(int64_t *excess, int64_t share)
{
	int64_t now = __atomic_load_n(excess, __ATOMIC_RELAXED);
	__atomic_sub_fetch(excess, share < now ? share : now, __ATOMIC_RELAXED);
}

/* Half of the budget is left for what cannot be timed: quiet code's checks, and colder caches. */
static void earn(struct hr_budget *budget, uint64_t now)
{
	uint64_t elapsed = (int64_t)(now - budget->governed_at) > 0 ? scaled(now - budget->governed_at, budget->width, ONE_THREAD) : 0;
	uint64_t allowed = scaled(elapsed, millionths, MILLION);
	budget->governed_at = now;
	budget->measures[HR_ELAPSED] += elapsed;
	budget->measures[HR_ALLOWED] += allowed;
	budget->measures[HR_WATCHED] += hr_window.is_open ? elapsed : 0;

	int64_t earned = (int64_t)allowed / 2, most = 2 * RESERVE + (int64_t)scaled(SECOND / 4, millionths, MILLION);
	int64_t room = most - __atomic_load_n(&budget->credit, __ATOMIC_RELAXED);
	__atomic_add_fetch(&budget->credit, earned < room ? earned : room, __ATOMIC_RELAXED);
	relieve(&budget->strain, earned - earned / 4);
	relieve(&budget->warmth, earned / 2);
}

static void open_window(struct hr_budget *budget, int64_t floor)
{
	if (!hr_window.is_open || floor < budget->floor)
		budget->floor = floor;
	__atomic_store_n(&budget->strain, 0, __ATOMIC_RELAXED);
	if (!hr_window.is_open)
		set_window(true);
}

/* The newest threads are hurried along. A store that their own decrement undoes only delays them. */
static void call_for_burst(struct hr_budget *budget)
{
	enum { MOST_HURRIED = 32 };
	__atomic_add_fetch(&budget->burst, 1, __ATOMIC_RELEASE);
	budget->measures[HR_BURSTS]++;
	struct hr_context *cx = __atomic_load_n(&hr_process->contexts, __ATOMIC_ACQUIRE);
	for (int count = 0; cx && count < MOST_HURRIED; cx = cx->next_of_all, count++)
		__atomic_store_n(&cx->pace.countdown, HR_AT_ONCE, __ATOMIC_RELAXED);
}

/* A window is closed only if that saves something. */
static void govern(struct hr_budget *budget)
{
	int64_t credit = __atomic_load_n(&budget->credit, __ATOMIC_RELAXED);
	if (credit > RESERVE && hr_process->has_threads) {
		open_window(budget, RESERVE);
		call_for_burst(budget);
	} else if (hr_window.is_open && credit < budget->floor && budget->strain > (budget->floor ? MOST_STRAIN_FOR_BURST : MOST_STRAIN)) {
		set_window(false);
	}
}

void hr_settle(struct hr_context *cx, uint64_t now)
{
	struct hr_budget *budget = &hr_process->budget;
	struct hr_pace *pace = &cx->pace;
	bool is_due = now - __atomic_load_n(&budget->governed_at, __ATOMIC_RELAXED) >= GOVERN_EVERY;
	uint64_t owed = pace->owed + pace->owed_for_sync;
	if (!is_due && owed < HR_MICROSECONDS(20))
		return;
	__atomic_sub_fetch(&budget->credit, owed, __ATOMIC_RELAXED);
	__atomic_add_fetch(&budget->strain, pace->owed_for_sync, __ATOMIC_RELAXED);
	__atomic_add_fetch(&budget->measures[HR_SPENT], owed, __ATOMIC_RELAXED);
	__atomic_add_fetch(&budget->measures[HR_TRACED], pace->traced, __ATOMIC_RELAXED);
	pace->owed = pace->owed_for_sync = pace->traced = 0;
	if (!is_due || !take_turn())
		return;
	earn(budget, now);
	govern(budget);
	if (now - budget->accounted_at >= budget->account_every) {
		budget->account_every += budget->account_every < SECOND / 2 ? budget->account_every : 0;
		record_measures(cx, now);
	}
	end_turn();
	pace->owed += __builtin_ia32_rdtsc() - now < GOVERN_EVERY ? __builtin_ia32_rdtsc() - now : 0;
}

void hr_account(struct hr_context *cx)
{
	uint64_t now = __builtin_ia32_rdtsc();
	hr_settle(cx, now);
	if (take_turn()) {
		earn(&hr_process->budget, now);
		record_measures(cx, now);
		end_turn();
	}
}

/* Cold code is about to run. It gets a window, and a burst in which the other threads show
 * what they are doing. Code that has never run gets its window on credit: there is only so much of it. */
void hr_admit(enum hr_heat heat)
{
	enum { PATIENCE = 256 };
	struct hr_budget *budget = &hr_process->budget;
	if (heat == HR_WARM || !millionths)
		return;
	for (int tries = 0; !take_turn(); tries++) {
		if (tries == PATIENCE)
			return;
		__builtin_ia32_pause();
	}
	uint64_t now = __builtin_ia32_rdtsc();
	earn(budget, now);
	int64_t credit = __atomic_load_n(&budget->credit, __ATOMIC_RELAXED);
	if (heat == HR_NEW || credit > -MOST_DEBT)
		open_window(budget, 0);
	bool bursts = credit > -MOST_DEBT && now - budget->cold_burst_at > GOVERN_EVERY;
	if (bursts) {
		budget->cold_burst_at = now;
		call_for_burst(budget);
	}
	end_turn();
	/* What they do just before the cold code is as likely to race with it as what they do after. */
	while (bursts && __builtin_ia32_rdtsc() - now < HEAD_START)
		__builtin_ia32_pause();
}

/* In checks: a few tens of microseconds, or more while credit piles up. */
int32_t hr_burst_length(void)
{
	enum { SHORTEST = 2048, MOST_TIMES = 1024 };
	int64_t times = __atomic_load_n(&hr_process->budget.credit, __ATOMIC_RELAXED) / RESERVE;
	return SHORTEST * (int32_t)(times < 1 ? 1 : times < MOST_TIMES ? times : MOST_TIMES);
}
