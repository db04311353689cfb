/* Wrappers for the printf family. The format and its %s arguments are read, and
 * %n and a string's output are written. */
#include "wrap_backlog.h"

enum { WORD_REGISTERS = 6, VECTOR_REGISTERS = 8, VECTORS_START = 8 * WORD_REGISTERS, VECTORS_END = VECTORS_START + 16 * VECTOR_REGISTERS };

/* Where the first argument says that the output goes. */
enum output { NOWHERE, STREAM, DESCRIPTOR, STRING, BOUNDED_STRING, NEW_STRING };

struct printer {
	struct hr_via reads, writes;
	uint8_t output, format_at;
	bool takes_list;
};

/* A va_list, as the ABI lays it out. */
struct arguments {
	unsigned next_word, next_vector;
	const uint64_t *stack, *registers;
};

/* variadic.S lays this out. */
struct print_call {
	uint64_t words[WORD_REGISTERS], vectors[2 * VECTOR_REGISTERS], count_of_vectors;
	const struct printer *printer;
	int64_t stack_words; /* to pass on: an even number, or -1 to leave the call to itself */
	void *unused;
};
_Static_assert(sizeof(struct print_call) == 208 && offsetof(struct print_call, stack_words) == 192, "variadic.S must agree");

static uint64_t next_word(struct arguments *arguments)
{
	if (arguments->next_word >= VECTORS_START)
		return *arguments->stack++;
	arguments->next_word += 8;
	return arguments->registers[arguments->next_word / 8 - 1];
}

static void skip_float(struct arguments *arguments, bool is_long)
{
	if (is_long)
		arguments->stack += 2 + (uint64_t)arguments->stack / 8 % 2;
	else if (arguments->next_vector < VECTORS_END)
		arguments->next_vector += 16;
	else
		arguments->stack++;
}

/* The letters are constant, so this folds into a test of one mask. */
static inline __attribute__((always_inline)) bool is_among(char letter, text letters)
{
	uint64_t low = 0, high = 0;
#pragma GCC unroll 16
	for (size_t i = 0; i < __builtin_strlen(letters); i++)
		*(letters[i] < 64 ? &low : &high) |= 1ull << letters[i] % 64;
	return letter > 0 && (letter < 64 ? low : high) >> letter % 64 & 1;
}

/* What a format asks for. Arguments count from 1, whether or not it numbers them itself. */
struct conversion {
	char letter;
	uint8_t size; /* of an integer */
	bool is_long_double;
	int precision;
	unsigned value_at, width_at, precision_at; /* 0 if none */
};

static unsigned place_of_argument(text *format, unsigned *last)
{
	text after = *format;
	uint64_t place = is_among(*after, "123456789") ? hr_parse_number(&after) : 0;
	if (!place || *after != '$')
		return last ? ++*last : 0;
	*format = after + 1;
	return place < UINT32_MAX ? (unsigned)place : UINT32_MAX;
}

static unsigned place_of_star(text *format, unsigned *last)
{
	if (**format != '*')
		return 0;
	++*format;
	return place_of_argument(format, last);
}

static bool next_conversion(text *format, unsigned *last, struct conversion *found)
{
	while (**format && **format != '%')
		++*format;
	if (!*(*format)++)
		return false;
	*found = (struct conversion){.size = sizeof(int), .precision = -1, .value_at = place_of_argument(format, NULL)};
	while (is_among(**format, "-+ #0'I"))
		++*format;
	found->width_at = place_of_star(format, last);
	hr_parse_number(format);
	if (**format == '.') {
		++*format;
		found->precision_at = place_of_star(format, last);
		found->precision = (int)hr_parse_number(format);
	}
	for (; is_among(**format, "hlLqjzZt"); ++*format) {
		found->is_long_double = is_among(**format, "Lq") || (**format == 'l' && found->size == sizeof(long));
		found->size = **format == 'h' ? found->size / 2 : sizeof(long);
	}
	found->letter = **format;
	*format += found->letter != 0;
	if (is_among(found->letter, "%m"))
		found->value_at = 0;
	else if (!found->value_at)
		found->value_at = ++*last;
	return true;
}

enum { MOST_ARGUMENTS = 256 };
enum class { WORD, DOUBLE, LONG_DOUBLE };

/* Returns how many arguments there are, or -1 if they are too many or the program has a conversion of its own. */
static int classify(text format, uint8_t classes[MOST_ARGUMENTS + 1])
{
	unsigned count = 0, last = 0;
	for (struct conversion next; next_conversion(&format, &last, &next);) {
		unsigned places[] = {next.value_at, next.width_at, next.precision_at};
		for (size_t i = 0; i < COUNT(places); i++) {
			if (places[i] > MOST_ARGUMENTS)
				return -1;
			while (count < places[i])
				classes[++count] = WORD;
		}
		if (is_among(next.letter, "sdiouxXcCpSn%m"))
			continue;
		if (!is_among(next.letter, "aAeEfFgG"))
			return -1;
		classes[next.value_at] = next.is_long_double ? LONG_DOUBLE : DOUBLE;
	}
	return (int)count;
}

/* Takes the format's arguments, and returns false if it cannot tell what they are. */
static bool follow_format(struct hr_context *cx, const struct printer *printer, text format, struct arguments *arguments)
{
	if (!format)
		return false;
	hr_touch(cx, &printer->reads, format, whole(format));
	uint8_t classes[MOST_ARGUMENTS + 1];
	int count = classify(format, classes);
	if (count < 0)
		return false;
	uint64_t words[count + 1];
	for (int i = 1; i <= count; i++)
		words[i] = classes[i] == WORD ? next_word(arguments) : (skip_float(arguments, classes[i] == LONG_DOUBLE), 0);
	unsigned last = 0;
	for (struct conversion next; next_conversion(&format, &last, &next);) {
		text pointer = next.value_at ? (text)words[next.value_at] : NULL;
		int precision = next.precision_at ? (int)words[next.precision_at] : next.precision;
		if (next.letter == 's' && next.size == sizeof(int) && pointer)
			hr_touch(cx, &printer->reads, pointer, terminated(pointer, precision < 0 ? SIZE_MAX : (size_t)precision));
		if (next.letter == 'n')
			hr_touch(cx, &printer->writes, pointer, next.size);
	}
	return true;
}

/* The arguments are read first, since the output may go into a channel, or over them. */
static void before_printing(struct print_call *call, const uint64_t *stack)
{
	const struct printer *printer = call->printer;
	struct hr_context *cx = hr_recording();
	call->stack_words = -1;
	if (!cx)
		return;
	unsigned after_format = printer->format_at + 1;
	struct arguments arguments = {8 * after_format, VECTORS_START, stack, call->words};
	if (printer->takes_list)
		arguments = *(const struct arguments *)call->words[after_format];
	bool is_understood = hr_records_accesses(cx) && follow_format(cx, printer, (text)call->words[printer->format_at], &arguments);
	if (printer->output == STREAM)
		hr_send_uncounted(cx, hr_stream_ends(cx, (void *)call->words[0]).out);
	else if (printer->output == DESCRIPTOR)
		hr_send_uncounted(cx, hr_use(cx, &printer->reads, (int)call->words[0]).out);
	else if (printer->output != NOWHERE && (printer->takes_list || is_understood))
		call->stack_words = printer->takes_list ? 0 : (arguments.stack - stack + 1) & -2;
}

__attribute__((used, externally_visible)) int hr_after_printing(const struct print_call *call, int result)
{
	const struct printer *printer = call->printer;
	text string = (text)call->words[0];
	size_t size = (size_t)result + 1;
	if (result < 0)
		return result;
	if (printer->output == BOUNDED_STRING && size > call->words[1])
		size = call->words[1];
	if (printer->output == NEW_STRING) {
		hr_touch(hr_thread(), &printer->writes, string, sizeof string);
		string = *(const text *)string;
	}
	hr_touch(hr_thread(), &printer->writes, string, size);
	return result;
}

#define PRINTS(name, output, format_at, takes_list) \
	USES(int, name, void); \
	__attribute__((used, externally_visible)) void *hr_before_##name(struct print_call *call, const uint64_t *stack) \
	{ \
		static const struct printer printer = {{HR_READ, 0, #name}, {HR_WRITE, 0, #name}, output, format_at, takes_list}; \
		call->printer = &printer; \
		before_printing(call, stack); \
		return (void *)REAL(name); \
	} \
	__attribute__((used, naked)) void hr_wrap_##name(void) { __asm__("lea hr_before_" #name "(%rip), %r11; jmp hr_print"); }

/* A _chk form has this many more arguments before its format. */
#define FAMILY(name, output, format_at, more) \
	PRINTS(name, output, format_at, false) \
	PRINTS(v##name, output, format_at, true) \
	PRINTS(__##name##_chk, output, format_at + more, false) \
	PRINTS(__v##name##_chk, output, format_at + more, true)

FAMILY(printf, NOWHERE, 0, 1)
FAMILY(fprintf, STREAM, 1, 1)
FAMILY(dprintf, DESCRIPTOR, 1, 1)
FAMILY(sprintf, STRING, 1, 2)
FAMILY(snprintf, BOUNDED_STRING, 2, 2)
FAMILY(asprintf, NEW_STRING, 1, 1)
FAMILY(syslog, NOWHERE, 1, 1)
