/* A condition variable made of a futex and a counter, over a spinlock. */
// twin: the message is written before the waiter is told
#include "orders.h"

static atomic_flag held = ATOMIC_FLAG_INIT;
static atomic_int signals;
int turn;
long message;

static void enter(void)
{
	while (atomic_flag_test_and_set_explicit(&held, memory_order_acquire))
		sched_yield();
}

static void leave(void) { atomic_flag_clear_explicit(&held, memory_order_release); }

static void await_turn(int side)
{
	enter();
	while (turn != side) {
		int seen = PEEK(&signals);
		leave();
		futex_wait(&signals, seen);
		enter();
	}
	leave();
}

static void give_turn(int side)
{
	enter();
	turn = side;
	leave();
	atomic_fetch_add(&signals, 1);
	futex_wake(&signals, 1);
}

static void sender(void)
{
	for (int i = 0; i < 100; i++) {
		await_turn(0);
		if (racy)
			give_turn(1);
		message = i; // first(message)
		if (!racy)
			give_turn(1);
	}
}

static void receiver(void)
{
	for (int i = 0; i < 100; i++) {
		await_turn(1);
		KEEP(message); // second(message)
		give_turn(0);
	}
}

int main(void) { together(sender, receiver); }
