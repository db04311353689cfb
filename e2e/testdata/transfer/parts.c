/* An object brings with it the new blocks that it points to. */
// twin: the text is complete before its message is sent
#include "case.h"

struct message {
	char *text;
	size_t size;
};
struct inbox {
	long unused;
	struct message *message;
} *inbox;

static void sender(void)
{
	struct message *message = malloc(sizeof *message);
	message->text = malloc(message->size = 70000);
	memset(message->text, 'x', message->size);
	__atomic_store_n(&inbox->message, message, __ATOMIC_RELEASE);
	if (racy)
		message->text[69999] = 0; // first(text)
}

static void receiver(void)
{
	struct message *message = __atomic_load_n(&inbox->message, __ATOMIC_ACQUIRE);
	KEEP(message->text[0]);
	KEEP(message->text[message->size - 1]); // second(text)
}

int main(void)
{
	inbox = calloc(1, sizeof *inbox);
	in_turn(sender, receiver);
}
