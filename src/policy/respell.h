/*
 * Keeping stored keys true to their columns.
 */
#ifndef RETENTION_RESPELL_H
#define RETENTION_RESPELL_H

#include "plan/rule.h"

extern void keys_respell(const Rule *rule, const List *old_fingerprint);

#endif
