/*
 * Patterns of names, in which '*' stands for any text.
 */
#ifndef RETENTION_PATTERN_H
#define RETENTION_PATTERN_H

#include "nodes/pg_list.h"

extern char *pattern_as_like(const char *typed);
extern bool pattern_is_meant(const char *typed);
extern List *pattern_policies(const char *typed, bool automatic_only);
extern List *pattern_visible_policies(const char *typed);

#endif
