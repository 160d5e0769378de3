/*
 * Checking and storing a change to a policy.
 */
#ifndef RETENTION_MANAGE_H
#define RETENTION_MANAGE_H

#include "plan/rule.h"

extern Rule *manage_bind(Policy *policy);
extern Rule *manage_bind_anew(Policy *policy);
extern void manage_check_rights(const Rule *rule, Oid only);
extern void manage_store(Policy *policy, const char *reason, const char *detail);

#endif
