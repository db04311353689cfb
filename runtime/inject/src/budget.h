/* Budget mode, which docs/budget.md explains. Times are in ticks of the time stamp counter. */
#ifndef HR_BUDGET_H
#define HR_BUDGET_H

/* About so long, at the 2 to 4 GHz of such counters. */
#define HR_MICROSECONDS(count) ((count) * 3000ll)

/* A countdown that brings on the next tick, and is not taken for one that ran out. */
#define HR_AT_ONCE -2

/* Synchronisation is recorded only while a window is open. Without a budget, all is 0. */
union hr_window {
	struct {
		bool is_open, is_gap; /* the first is for quiet.S */
		uint32_t number;
	};
	uint64_t whole;
	char cache_line[64];
};
extern union hr_window hr_window;

static inline bool hr_has_budget(void) { return hr_window.number; }

static inline bool hr_runs_quiet_code(void)
{
	bool is_quiet;
	__asm__ volatile("cmpb $0, %%gs:%c1" : "=@ccne"(is_quiet) : "i"(CX_QUIET));
	return is_quiet;
}

/* Whether a wrapper may skip accesses, and whether it may skip everything. One that
 * acquires must ask after the real call, since a window may have opened meanwhile. */
static inline bool hr_is_quiet(void) { return hr_has_budget() && hr_runs_quiet_code(); }
static inline bool hr_is_idle(void) { return __atomic_load_n(&hr_window.is_gap, __ATOMIC_RELAXED) && hr_runs_quiet_code(); }

/* How long ago a stretch of code last ran. */
enum hr_heat { HR_NEW, HR_RARE, HR_WARM };

/* budget.c. All but the first are called while busy. */
void hr_configure_budget(const char *setting);
void hr_begin_budget(struct hr_context *cx);
void hr_settle(struct hr_context *cx, uint64_t now);
void hr_account(struct hr_context *cx);
void hr_admit(enum hr_heat heat);
int32_t hr_burst_length(void);
static inline bool hr_has_credit(void) { return __atomic_load_n(&hr_process->budget.credit, __ATOMIC_RELAXED) > 0; }

/* quiet.c. All but the first two are called while busy. */
void hr_start_quiet(struct hr_context *cx);
void hr_probe_leave(void);
bool hr_attend(struct hr_context *cx, enum hr_kind kind);
void hr_charge_timed(struct hr_context *cx);
void hr_go_traced(struct hr_context *cx, int32_t checks, uint64_t since, uint64_t *frame);
void hr_trace_new_thread(struct hr_context *cx);
void hr_go_quiet(struct hr_context *cx);
void hr_expect_unseen(enum hr_kind kind);
void hr_relay_unseen(struct hr_context *cx);
void hr_release_to_unseen_loads(struct hr_context *cx);
void hr_acquire_unseen_stores(struct hr_context *cx);

/* spots.c */
extern bool hr_arms_spots;
void hr_arm_spots(struct hr_traced_module *module);

/* callers.c */
void hr_rebuild_stack(struct hr_context *cx, uint64_t *frame);

#endif
