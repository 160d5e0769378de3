/*
 * Updating rows in place.
 */
#ifndef RETENTION_ARCHIVE_H
#define RETENTION_ARCHIVE_H

#include "plan/rule.h"

extern char *archive_set_list(const Rule *rule,
							  char *(*value_sql)(const Rule *, const Expression *) );

#endif
