/* Programs that look as if another order would hurt them, and are correct. */
#include "scenario.h"

FUNCTION(a_then_b) { lock(a); pass_through(&b); unlock(a); }
FUNCTION(b_then_a) { lock(b); pass_through(&a); unlock(b); }

FUNCTION(gated_a) { lock(c); a_then_b(); unlock(c); }
FUNCTION(gated_b) { lock(c); b_then_a(); unlock(c); }
SCENARIO(gate_lock) { staggered(gated_a, gated_b); }

FUNCTION(semaphore_a) { sem_wait(&one); a_then_b(); sem_post(&one); }
FUNCTION(semaphore_b) { sem_wait(&one); b_then_a(); sem_post(&one); }
SCENARIO(gate_semaphore) { staggered(semaphore_a, semaphore_b); }

SCENARIO(inversion_ordered_by_join) { join(start(a_then_b)); join(start(b_then_a)); }
SCENARIO(inversion_before_fork) { a_then_b(); join(start(b_then_a)); }

FUNCTION(both_ways) { a_then_b(); b_then_a(); }
SCENARIO(inversion_in_one_thread) { join(start(both_ways)); }

FUNCTION(a_then_meet) { a_then_b(); pthread_barrier_wait(&two); }
FUNCTION(meet_then_b) { pthread_barrier_wait(&two); b_then_a(); }
SCENARIO(inversion_ordered_by_barrier) { together(a_then_meet, meet_then_b); }

FUNCTION(b_then_try_a) { lock(b); if (pthread_mutex_trylock(&a) == 0) unlock(a); unlock(b); }
SCENARIO(inversion_by_trylock) { staggered(a_then_b, b_then_try_a); }

FUNCTION(read_a_b) { pthread_rwlock_rdlock(&shared_a); pthread_rwlock_rdlock(&shared_b); pthread_rwlock_unlock(&shared_b); pthread_rwlock_unlock(&shared_a); }
FUNCTION(read_b_a) { pthread_rwlock_rdlock(&shared_b); pthread_rwlock_rdlock(&shared_a); pthread_rwlock_unlock(&shared_a); pthread_rwlock_unlock(&shared_b); }
SCENARIO(inversion_of_read_locks) { staggered(read_a_b, read_b_a); }

INLINE void announce(void) { lock(c); ready = 1; pthread_cond_signal(&changed); unlock(c); }
INLINE bool is_ready(void) { lock(c); bool seen = ready; unlock(c); return seen; }

FUNCTION(invert_then_announce) { a_then_b(); announce(); }
FUNCTION(invert_if_ready) { if (is_ready()) b_then_a(); }
SCENARIO(inversion_guarded_by_flag) { staggered(invert_then_announce, invert_if_ready); }

FUNCTION(write_then_announce) { value = 1; announce(); }
FUNCTION(read_if_ready) { if (is_ready()) KEEP(value); }
SCENARIO(guarded_by_flag) { staggered(write_then_announce, read_if_ready); }

FUNCTION(poll_then_read) { while (!is_ready()) sched_yield(); KEEP(value); }
SCENARIO(polled_flag) { staggered(poll_then_read, write_then_announce); }

FUNCTION(wait_then_read) { lock(c); while (!ready) pthread_cond_wait(&changed, &c); unlock(c); KEEP(value); }
SCENARIO(wait_that_blocked) { staggered(wait_then_read, write_then_announce); }
SCENARIO(wait_that_never_blocked) { staggered(write_then_announce, wait_then_read); }

static int is_open;
FUNCTION(write_then_open) { value = 2; __atomic_store_n(&is_open, 1, __ATOMIC_RELEASE); pass_through(&a); }
FUNCTION(spin_then_read) { pass_through(&a); while (!__atomic_load_n(&is_open, __ATOMIC_ACQUIRE)) continue; KEEP(value); }
SCENARIO(spin_flag) { staggered(write_then_open, spin_then_read); }

FUNCTION(write_then_post) { value = 3; sem_post(&none); }
FUNCTION(take_then_read) { sem_wait(&none); KEEP(value); }
SCENARIO(only_poster) { staggered(write_then_post, take_then_read); }

FUNCTION(write_locked) { lock(a); value++; unlock(a); }
SCENARIO(common_lock) { staggered(write_locked, write_locked); }

static long *slot;
FUNCTION(fill_and_give) { long *block = malloc(sizeof *block); *block = 4; lock(a); slot = block; unlock(a); }
FUNCTION(take_and_free) { lock(a); long *block = slot; slot = NULL; unlock(a); if (block) KEEP(*block); free(block); }
SCENARIO(block_handed_over) { staggered(fill_and_give, take_and_free); }

static pthread_once_t once = PTHREAD_ONCE_INIT;
static void set_up(void) { value = 5; }
FUNCTION(once_then_read) { pthread_once(&once, set_up); pass_through(&a); KEEP(value); }
SCENARIO(initialised_once) { staggered(once_then_read, once_then_read); }
