/*
 * Refusing policies, and changes to them, that cannot be what was meant.
 */
#ifndef RETENTION_VALIDATE_H
#define RETENTION_VALIDATE_H

#include "plan/rule.h"

extern void validate_options(Policy *policy);
extern void validate_rule(const Rule *rule);
extern void validate_change(const Policy *before, const Policy *after);
extern void validate_alter(const Policy *before, const Policy *after);

#endif
