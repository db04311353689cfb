/* Races that the order of the run hides from a happens-before detector. */
#include "scenario.h"

FUNCTION(write_then_lock) { value = 1; pass_through(&a); } // marks empty_sections, read_later, three_threads, nested_locks, after_timed_lock, grandchild, detached
FUNCTION(lock_then_write) { pass_through(&a); value = 2; } // marks empty_sections, grandchild, detached
FUNCTION(lock_then_read) { pass_through(&a); KEEP(value); } // marks read_later
SCENARIO(empty_sections) { staggered(write_then_lock, lock_then_write); }
SCENARIO(read_later) { staggered(write_then_lock, lock_then_read); }

FUNCTION(count_then_write) { dawdle(); lock(a); count++; unlock(a); value++; } // marks listing_one
SCENARIO(listing_one)
{
	value++;
	pthread_t thread = start(count_then_write);
	value++; // marks listing_one
	lock(a); count++; unlock(a);
	join(thread);
}

FUNCTION(relay) { usleep(2000); pass_through(&a); pass_through(&b); }
FUNCTION(after_relay) { pass_through(&b); value = 3; } // marks three_threads
SCENARIO(three_threads) { pthread_t middle = start(relay); staggered(write_then_lock, after_relay); join(middle); }

FUNCTION(nested_then_write) { lock(b); pass_through(&a); value = 4; unlock(b); } // marks nested_locks
SCENARIO(nested_locks) { staggered(write_then_lock, nested_then_write); }

FUNCTION(timed_then_write)
{
	struct timespec limit = {.tv_sec = time(NULL) + 60};
	CHECK(pthread_mutex_timedlock(&a, &limit) == 0);
	unlock(a);
	value = 5; // marks after_timed_lock
}
SCENARIO(after_timed_lock) { staggered(write_then_lock, timed_then_write); }

FUNCTION(start_grandchild) { join(start(lock_then_write)); }
SCENARIO(grandchild) { staggered(write_then_lock, start_grandchild); }

FUNCTION(late_and_alone) { dawdle(); lock_then_write(); }
SCENARIO(detached) { pthread_detach(start(late_and_alone)); write_then_lock(); usleep(50000); }

FUNCTION(write_inside) { lock(a); value = 6; unlock(a); } // marks reversed_sections
FUNCTION(write_outside) { pass_through(&a); value = 7; } // marks reversed_sections
SCENARIO(reversed_sections) { staggered(write_inside, write_outside); }

FUNCTION(write_under_b) { lock(b); value = 8; unlock(b); pass_through(&a); } // marks different_locks
FUNCTION(write_under_c) { pass_through(&a); lock(c); value = 9; unlock(c); } // marks different_locks
SCENARIO(different_locks) { staggered(write_under_b, write_under_c); }

FUNCTION(write_then_spin) { value = 10; pthread_spin_lock(&spin_a); pthread_spin_unlock(&spin_a); } // marks spinlock
FUNCTION(spin_then_write) { pthread_spin_lock(&spin_a); pthread_spin_unlock(&spin_a); value = 11; } // marks spinlock
SCENARIO(spinlock) { staggered(write_then_spin, spin_then_write); }

FUNCTION(write_as_reader) { pthread_rwlock_rdlock(&shared_a); value = 12; pthread_rwlock_unlock(&shared_a); pass_through(&a); } // marks read_locks
FUNCTION(later_as_reader) { pass_through(&a); pthread_rwlock_rdlock(&shared_a); value = 13; pthread_rwlock_unlock(&shared_a); } // marks read_locks
SCENARIO(read_locks) { staggered(write_as_reader, later_as_reader); }

FUNCTION(write_then_wrlock) { value = 14; pthread_rwlock_wrlock(&shared_a); pthread_rwlock_unlock(&shared_a); } // marks rwlock
FUNCTION(rdlock_then_read) { pthread_rwlock_rdlock(&shared_a); pthread_rwlock_unlock(&shared_a); KEEP(value); } // marks rwlock
SCENARIO(rwlock) { staggered(write_then_wrlock, rdlock_then_read); }

FUNCTION(write_then_semaphore) { value = 15; sem_wait(&one); sem_post(&one); } // marks binary_semaphore
FUNCTION(semaphore_then_write) { sem_wait(&one); sem_post(&one); value = 16; } // marks binary_semaphore
SCENARIO(binary_semaphore) { staggered(write_then_semaphore, semaphore_then_write); }

FUNCTION(write_then_post) { value = 17; sem_post(&none); } // marks other_poster
FUNCTION(only_post) { sem_post(&none); }
FUNCTION(wait_then_read) { sem_wait(&none); KEEP(value); } // marks other_poster
SCENARIO(other_poster) { pthread_t waiter = start(wait_then_read); staggered(write_then_post, only_post); join(waiter); }

FUNCTION(round_then_write) { pthread_barrier_wait(&two); value = 18; pass_through(&a); pthread_barrier_wait(&two); } // marks between_barriers
FUNCTION(round_then_lock) { pthread_barrier_wait(&two); dawdle(); pass_through(&a); value = 19; pthread_barrier_wait(&two); } // marks between_barriers
SCENARIO(between_barriers) { together(round_then_write, round_then_lock); }

FUNCTION(signal_then_write) { lock(a); ready = 1; pthread_cond_signal(&changed); unlock(a); value = 20; pass_through(&b); } // marks after_signal
FUNCTION(wake_then_read) { lock(a); while (!ready) pthread_cond_wait(&changed, &a); unlock(a); dawdle(); pass_through(&b); KEEP(value); } // marks after_signal
SCENARIO(after_signal) { staggered(wake_then_read, signal_then_write); }

FUNCTION(write_then_signal) { value = 21; lock(a); ready = 1; pthread_cond_signal(&changed); unlock(a); } // marks ignored_timeout
FUNCTION(wait_a_while)
{
	struct timespec limit = {.tv_sec = time(NULL) + 60};
	lock(a);
	if (!ready)
		pthread_cond_timedwait(&changed, &a, &limit);
	unlock(a);
	KEEP(value); // marks ignored_timeout
}
SCENARIO(ignored_timeout) { staggered(wait_a_while, write_then_signal); }

static long *block;
FUNCTION(use_block) { block[1] = 1; pass_through(&a); } // marks freed_block
FUNCTION(free_block) { pass_through(&a); free(block); } // marks freed_block
SCENARIO(freed_block) { block = calloc(4, sizeof *block); staggered(use_block, free_block); }

static char text[64];
static volatile size_t text_size = sizeof text;
FUNCTION(fill_text) { memset(text, 'x', text_size - 1); pass_through(&a); } // marks library_calls
FUNCTION(measure_text) { pass_through(&a); KEEP(strlen(text)); } // marks library_calls
SCENARIO(library_calls) { staggered(fill_text, measure_text); }

static void keep_busy(void) { for (int i = 0; i < 20000; i++) { lock(b); count++; unlock(b); } }
FUNCTION(busy_then_write) { keep_busy(); pthread_barrier_wait(&two); value = 22; pass_through(&a); } // marks late_in_long_run
FUNCTION(busy_then_lock) { keep_busy(); pthread_barrier_wait(&two); dawdle(); pass_through(&a); value = 23; } // marks late_in_long_run
SCENARIO(late_in_long_run) { together(busy_then_write, busy_then_lock); }

static int is_open;
FUNCTION(open_then_write) { __atomic_store_n(&is_open, 1, __ATOMIC_RELEASE); value = 24; pass_through(&a); } // marks after_spin
FUNCTION(spin_then_lock) { while (!__atomic_load_n(&is_open, __ATOMIC_ACQUIRE)) continue; dawdle(); pass_through(&a); value = 25; } // marks after_spin
SCENARIO(after_spin) { together(spin_then_lock, open_then_write); }

static int ends[2];
FUNCTION(send_then_write) { CHECK(write(ends[1], "", 1) == 1); value = 26; pass_through(&a); } // marks after_pipe
FUNCTION(receive_then_lock) { char byte; CHECK(read(ends[0], &byte, 1) == 1); dawdle(); pass_through(&a); value = 27; } // marks after_pipe
SCENARIO(after_pipe) { CHECK(pipe(ends) == 0); together(receive_then_lock, send_then_write); }

/* As a language's runtime may count its threads. */
static int living;
INLINE void count_living(int change) { __atomic_add_fetch(&living, change, __ATOMIC_SEQ_CST); }
FUNCTION(counted_thread) { count_living(1); value = 28; count_living(-1); } // marks atomics_at_both_ends
SCENARIO(atomics_at_both_ends) { together(counted_thread, counted_thread); }
