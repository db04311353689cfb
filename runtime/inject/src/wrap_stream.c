/* Wrappers for stdio. A stream has its own lock, which orders nothing for the
 * program, but the buffers that it is handed are the program's. */
#include "wrap_backlog.h"

#include <stdio.h>

/* Only a stream with this flag has a descriptor. */
#define IS_FILEBUF 0x2000

int hr_descriptor_of(const void *stream)
{
	const FILE *file = stream;
	return file && file->_flags & IS_FILEBUF ? file->_fileno : -1;
}

/* The standard streams lead out of the process, and are too busy to order for nothing. */
struct hr_ends hr_stream_ends(struct hr_context *cx, const void *stream)
{
	int fd = cx ? hr_descriptor_of(stream) : -1;
	return hr_ends_of(cx, fd > 2 ? fd : -1);
}

/* As with write, the buffer is read before anything is sent. */
#define PUTS(name, size, stream) PASSES(name, text, size_t, size_t, if (cx) { READ(a, size); hr_send_uncounted(cx, hr_stream_ends(cx, (void *)stream).out); }, )
#define GETS(name, stream, filled) OBSERVES(name, text, size_t, size_t, hr_receive(cx, hr_stream_ends(cx, (void *)stream).in); filled)
#define AND_UNLOCKED(WRAPS, name, ...) WRAPS(name, __VA_ARGS__) WRAPS(name##_unlocked, __VA_ARGS__)
#define LINE if (result) WRITE(a, whole(a))
#define GROWN_LINE if (result > 0) WRITE(*(text *)a, result + 1)

AND_UNLOCKED(PUTS, fwrite, b * c, d)
AND_UNLOCKED(PUTS, fputs, whole(a), b)
AND_UNLOCKED(PUTS, fflush, 0, a)
OBSERVES(puts, text, long, long, READ(a, whole(a)))
OBSERVES(perror, text, long, long, if (a) READ(a, whole(a)))

AND_UNLOCKED(GETS, fread, d, WRITE(a, b * result))
GETS(__fread_chk, e, WRITE(a, c * result))
GETS(__fread_unlocked_chk, e, WRITE(a, c * result))
AND_UNLOCKED(GETS, fgets, c, LINE)
GETS(__fgets_chk, d, LINE)
GETS(__fgets_unlocked_chk, d, LINE)
GETS(getdelim, d, GROWN_LINE)
GETS(__getdelim, d, GROWN_LINE)
/* Older libraries have a getline of their own, with other arguments. */
OBSERVES(getline, text, long, void *, if (REAL(getdelim) && hr_real_getdelim.home == hr_real_getline.home) { hr_receive(cx, hr_stream_ends(cx, c).in); GROWN_LINE; })

#define OPENS_STREAM(name, path_size) \
	PASSES(name, text, long, long, , hr_opened(VIA(ALLOC, #name), hr_descriptor_of((FILE *)result), NULL); if (cx && result) READ(a, path_size))
/* The stream keeps its descriptor's number. */
#define REOPENS_STREAM(name) PASSES(name, long, long, FILE *, int fd = hr_descriptor_of(c), if (fd >= 0) hr_closed_range(fd, fd))
#define CLOSES_STREAM(name) PASSES(name, FILE *, long, long, hr_closing(VIA(FREE, #name), hr_descriptor_of(a)), )

OPENS_STREAM(fopen, whole(a))
OPENS_STREAM(fopen64, whole(a))
OPENS_STREAM(tmpfile, 0)
OPENS_STREAM(tmpfile64, 0)
REOPENS_STREAM(freopen)
REOPENS_STREAM(freopen64)
CLOSES_STREAM(fclose)
CLOSES_STREAM(pclose)
