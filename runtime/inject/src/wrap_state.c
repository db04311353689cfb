/* Wrappers for functions that keep state of their own without a lock. */
#include "wrap.h"

#include <grp.h>
#include <netdb.h>
#include <pwd.h>
#include <time.h>

/* glibc locks changes to the environment against each other, but not against
 * getenv. So each thread changes a byte of its own, and getenv reads them all. */
#define ENVIRONMENT_SIZE 0x10000
#define READS_ENVIRONMENT(name) OBSERVES(name, text, long, long, READ(HR_STATES, ENVIRONMENT_SIZE))
#define CHANGES_ENVIRONMENT(name) OBSERVES(name, long, long, long, if ((int)result == 0) WRITE(HR_STATES + cx->number % ENVIRONMENT_SIZE, 1))

READS_ENVIRONMENT(getenv)
READS_ENVIRONMENT(secure_getenv)
CHANGES_ENVIRONMENT(setenv)
CHANGES_ENVIRONMENT(unsetenv)
CHANGES_ENVIRONMENT(putenv)
CHANGES_ENVIRONMENT(clearenv)

enum state { TOKENS, BROKEN_TIME, TIME_TEXT, RAND48, USER_BY_NAME, USER_BY_ID, GROUP_BY_NAME, GROUP_BY_ID, HOST_BY_NAME, HOST_BY_ADDRESS, TERMINAL, PSEUDO_TERMINAL };

#define CHANGE(state) WRITE(HR_STATES + ENVIRONMENT_SIZE + 8 * (state), 8)
#define KEEPS(name, state) OBSERVES(name, long, long, long, CHANGE(state))
/* The result is static too, and the program goes on to read it. */
#define RETURNS(name, state, size) OBSERVES(name, long, long, long, CHANGE(state); if (result) WRITE(result, size))

KEEPS(strtok, TOKENS)
RETURNS(gmtime, BROKEN_TIME, sizeof(struct tm))
RETURNS(localtime, BROKEN_TIME, sizeof(struct tm))
RETURNS(asctime, TIME_TEXT, whole((text)result))
OBSERVES(ctime, long, long, long, CHANGE(BROKEN_TIME); CHANGE(TIME_TEXT); if (result) WRITE(result, whole((text)result)))
KEEPS(lrand48, RAND48)
KEEPS(mrand48, RAND48)
KEEPS(srand48, RAND48)
RETURNS(getpwnam, USER_BY_NAME, sizeof(struct passwd))
RETURNS(getpwuid, USER_BY_ID, sizeof(struct passwd))
RETURNS(getgrnam, GROUP_BY_NAME, sizeof(struct group))
RETURNS(getgrgid, GROUP_BY_ID, sizeof(struct group))
RETURNS(gethostbyname, HOST_BY_NAME, sizeof(struct hostent))
RETURNS(gethostbyaddr, HOST_BY_ADDRESS, sizeof(struct hostent))
RETURNS(ttyname, TERMINAL, whole((text)result))
RETURNS(ptsname, PSEUDO_TERMINAL, whole((text)result))

/* Its result is in a vector register, so nothing may follow the call. */
WRAP(long, drand48, void)
{
	static const struct hr_via writes = {HR_WRITE, 0, "drand48"};
	struct hr_context *cx = hr_thread();
	CHANGE(RAND48);
	return REAL(drand48)();
}

OBSERVES(gmtime_r, time_t *, struct tm *, long, READ(a, sizeof *a); if (result) WRITE(b, sizeof *b))
OBSERVES(localtime_r, time_t *, struct tm *, long, READ(a, sizeof *a); if (result) WRITE(b, sizeof *b))
OBSERVES(strftime, text, size_t, text, READ(c, whole(c)); WRITE(a, result ? result + 1 : 0))
