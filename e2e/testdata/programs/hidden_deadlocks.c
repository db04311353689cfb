/* Deadlocks that the order of the run avoids. */
#include "scenario.h"

FUNCTION(a_then_b) { lock(a); lock(b); unlock(b); unlock(a); } // marks inversion, three_locks, in_a_loop, after_barrier, others_go_on, with_main, false_gate
FUNCTION(b_then_a) { lock(b); lock(a); unlock(a); unlock(b); } // marks inversion, in_a_loop, after_barrier, others_go_on, with_main, false_gate
SCENARIO(inversion) { staggered(a_then_b, b_then_a); }

FUNCTION(b_then_c) { usleep(2000); lock(b); lock(c); unlock(c); unlock(b); } // marks three_locks
FUNCTION(c_then_a) { lock(c); lock(a); unlock(a); unlock(c); } // marks three_locks
SCENARIO(three_locks) { pthread_t middle = start(b_then_c); staggered(a_then_b, c_then_a); join(middle); }

FUNCTION(often_a_then_b) { for (int i = 0; i < 100; i++) a_then_b(); }
FUNCTION(often_b_then_a) { for (int i = 0; i < 100; i++) b_then_a(); }
SCENARIO(in_a_loop) { staggered(often_a_then_b, often_b_then_a); }

FUNCTION(meet_then_a) { pthread_barrier_wait(&two); a_then_b(); }
FUNCTION(meet_then_b) { pthread_barrier_wait(&two); dawdle(); b_then_a(); }
SCENARIO(after_barrier) { together(meet_then_a, meet_then_b); }

FUNCTION(idle) { for (bool done = false; !done; usleep(1000)) { lock(c); done = ready; unlock(c); } }
SCENARIO(others_go_on) { pthread_t idler = start(idle); staggered(a_then_b, b_then_a); lock(c); ready = 1; unlock(c); join(idler); }

FUNCTION(late_b_then_a) { dawdle(); b_then_a(); }
SCENARIO(with_main) { pthread_t thread = start(late_b_then_a); a_then_b(); join(thread); }

FUNCTION(shared_gate_a) { pthread_rwlock_rdlock(&shared_a); a_then_b(); pthread_rwlock_unlock(&shared_a); }
FUNCTION(shared_gate_b) { pthread_rwlock_rdlock(&shared_a); b_then_a(); pthread_rwlock_unlock(&shared_a); }
SCENARIO(false_gate) { staggered(shared_gate_a, shared_gate_b); }

enum { SEATS = 5 };
static pthread_mutex_t forks[SEATS];
static void *dine(void *seat)
{
	pthread_mutex_t *left = &forks[(long)seat], *right = &forks[((long)seat + 1) % SEATS];
	usleep(2000 * (long)seat);
	lock(*left);
	lock(*right); // marks philosophers
	unlock(*right);
	unlock(*left);
	return NULL;
}
SCENARIO(philosophers)
{
	pthread_t threads[SEATS];
	for (long seat = 0; seat < SEATS; seat++)
		CHECK(pthread_create(&threads[seat], NULL, dine, (void *)seat) == 0);
	for (long seat = 0; seat < SEATS; seat++)
		join(threads[seat]);
}

FUNCTION(read_a_write_b) { pthread_rwlock_rdlock(&shared_a); pthread_rwlock_wrlock(&shared_b); pthread_rwlock_unlock(&shared_b); pthread_rwlock_unlock(&shared_a); } // marks rwlocks
FUNCTION(read_b_write_a) { pthread_rwlock_rdlock(&shared_b); pthread_rwlock_wrlock(&shared_a); pthread_rwlock_unlock(&shared_a); pthread_rwlock_unlock(&shared_b); } // marks rwlocks
SCENARIO(rwlocks) { staggered(read_a_write_b, read_b_write_a); }

FUNCTION(spin_a_then_b) { pthread_spin_lock(&spin_a); pthread_spin_lock(&spin_b); pthread_spin_unlock(&spin_b); pthread_spin_unlock(&spin_a); } // marks spinlocks
FUNCTION(spin_b_then_a) { pthread_spin_lock(&spin_b); pthread_spin_lock(&spin_a); pthread_spin_unlock(&spin_a); pthread_spin_unlock(&spin_b); } // marks spinlocks
SCENARIO(spinlocks) { staggered(spin_a_then_b, spin_b_then_a); }

FUNCTION(needs_a) { lock(a); unlock(a); } // marks held_across_join
SCENARIO(held_across_join) { pthread_t thread = start(needs_a); dawdle(); lock(a); CHECK(pthread_join(thread, NULL) == 0); unlock(a); } // marks held_across_join

FUNCTION(lock_then_post) { lock(a); unlock(a); sem_post(&none); } // marks held_across_semaphore
FUNCTION(wait_holding) { lock(a); sem_wait(&none); unlock(a); } // marks held_across_semaphore
SCENARIO(held_across_semaphore) { staggered(lock_then_post, wait_holding); }

FUNCTION(lock_then_meet) { lock(a); unlock(a); pthread_barrier_wait(&two); } // marks held_across_barrier
FUNCTION(meet_holding) { lock(a); pthread_barrier_wait(&two); unlock(a); } // marks held_across_barrier
SCENARIO(held_across_barrier) { staggered(lock_then_meet, meet_holding); }

FUNCTION(wait_blindly) { lock(a); pthread_cond_wait(&changed, &a); unlock(a); } // marks lost_wakeup
FUNCTION(signal_once) { lock(a); pthread_cond_signal(&changed); unlock(a); }
SCENARIO(lost_wakeup) { staggered(wait_blindly, signal_once); }

FUNCTION(announce) { lock(b); lock(a); ready = 1; pthread_cond_signal(&changed); unlock(a); unlock(b); } // marks nested_monitor
FUNCTION(await_holding) { lock(b); lock(a); while (!ready) pthread_cond_wait(&changed, &a); unlock(a); unlock(b); } // marks nested_monitor
SCENARIO(nested_monitor) { staggered(announce, await_holding); }
