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
	Oid caller; /* who would run the fixes; a rule is inspected as its table's owner */
} Check;

extern void check_report(Check *check, const char *severity, const char *problem, const char *fix);
extern void check_report_pause(Check *check, const char *severity, const char *problem);
extern void check_report_for_owner(Check *check, const char *severity, Oid relid,
								   const char *problem, const char *fix);
extern bool check_caller_owns(const Check *check, Oid relid);
extern bool check_table_is_written(const Table *table);

extern void check_publications(Check *check, const Rule *rule);
extern void check_other_policies(Check *check, const Rule *rule);
extern void check_large_objects(Check *check, const Rule *rule);

/* indexes.c */
extern void check_indexes(Check *check, const Rule *rule, bool drops_leaves);

/* runner.c */
extern void check_runner(Check *check);
extern void check_write_triggers(Check *check);

#endif
