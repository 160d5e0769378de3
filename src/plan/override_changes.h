/*
 * Overrides that change while a pass runs.
 */
#ifndef RETENTION_OVERRIDE_CHANGES_H
#define RETENTION_OVERRIDE_CHANGES_H

#include "plan/rule.h"

extern bool override_changes_outdate(const Rule *rule);
extern bool override_changes_bind(Rule *rule, Store *planned);

#endif
