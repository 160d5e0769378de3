/*
 * The sink that runs a user's statement over the rows that leave a table.
 */
#ifndef RETENTION_ON_PURGE_H
#define RETENTION_ON_PURGE_H

#include "plan/rule.h"

extern const Sink on_purge_sink;

extern void on_purge_check_rights(const Table *table);
extern bool on_purge_raised(const ErrorData *error);

#endif
