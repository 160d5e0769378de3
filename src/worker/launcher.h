/*
 * The launcher, which starts a worker for each database that has a policy due.
 */
#ifndef RETENTION_LAUNCHER_H
#define RETENTION_LAUNCHER_H

#include "datatype/timestamp.h"

extern void launcher_register(void);
extern TimestampTz launcher_seen_at(void);
extern const char *launcher_problem(void);

#endif
