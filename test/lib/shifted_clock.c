/*
 * Preloaded into a test server, this shifts the clock that PostgreSQL's timestamps come from.
 *
 * $CLOCK_SHIFT names a symbolic link, whose target is the shift in seconds.  (libfaketime would not
 * do: before version 16, workers are forked inside select(), and it leaves them the real time.)
 */
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int
gettimeofday(struct timeval *restrict result, void *restrict zone)
{
	const char *link = getenv("CLOCK_SHIFT");
	char seconds[32] = "";
	struct timespec now;

	(void) zone;
	if (link == NULL || readlink(link, seconds, sizeof(seconds) - 1) < 0 ||
		clock_gettime(CLOCK_REALTIME, &now) != 0)
		abort();
	result->tv_sec = now.tv_sec + strtol(seconds, NULL, 10);
	result->tv_usec = now.tv_nsec / 1000;
	return 0;
}
