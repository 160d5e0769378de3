/*
 * Sleeping, and describing background workers.
 */
#ifndef RETENTION_PROCESS_H
#define RETENTION_PROCESS_H

#include "postmaster/bgworker.h"

extern void process_doze(long milliseconds);
extern BackgroundWorker process_describe(const char *name, const char *function);

#endif
