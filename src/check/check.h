/*
 * The parts of retention_check().
 */
#ifndef RETENTION_CHECK_H
#define RETENTION_CHECK_H

#include "plan/rule.h"

#define SEVERITY_ERROR "error"	   /* passes fail */
#define SEVERITY_WARNING "warning" /* passes are slow, do harm or do not happen */
#define SEVERITY_INFO "info"

typedef struct Check
{
	Policy *policy;
	List *findings;
} Check;

extern void check_report(Check *check, const char *severity, const char *problem, const char *fix);

/* check_indexes.c */
extern void check_indexes(Check *check, const Rule *rule, bool drops_leaves);

/* check_runner.c */
extern void check_runner(Check *check);
extern void check_write_triggers(Check *check);

#endif
