/* Two messages wait in a channel. Reading the first does not follow the second,
 * however many have gone before. */
// forms: pipe pair tcp unix udp
// twin: the second message is read before what it announces
#include "channels.h"

static struct channel channel;
long early, late;

static void sender(void)
{
	for (int i = 0; i < 100; i++) {
		put(channel.out);
		await(0);
	}
	early = 1;
	put(channel.out);
	late = 1; // first(late)
	put(channel.out);
	pass(1);
}

static void receiver(void)
{
	for (int i = 0; i < 100; i++) {
		take(channel.in);
		pass(0);
	}
	await(1);
	take(channel.in);
	KEEP(early);
	if (!racy)
		take(channel.in);
	KEEP(late); // second(late)
}

int main(void)
{
	channel = make_channel();
	together(sender, receiver);
}
