/*
 * Making sure that the copy of a template reads nothing of the template's schema.
 */
#ifndef RETENTION_TEMPLATE_REACH_H
#define RETENTION_TEMPLATE_REACH_H

#include "plan/rule.h"

/* The schema that stays on a copy's search path, even if it is the template's. */
#define SHARED_SCHEMA "public"

extern void template_check_reach(const Rule *rule, const char *home);

#endif
