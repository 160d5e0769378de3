/*
 * Weekly windows of wall-clock time, as run_between gives them.
 */
#ifndef RETENTION_WINDOW_H
#define RETENTION_WINDOW_H

#include "datatype/timestamp.h"

#define WINDOW_HINT                                                                                \
	"Write windows such as '01:00-05:00' or 'Mon-Fri 22:00-06:00, Sat-Sun 00:00-24:00 Europe/Berlin'."

extern const char *window_problem(const char *text);
extern TimestampTz window_closes(const char *text, const char *zone, TimestampTz from);

#endif
