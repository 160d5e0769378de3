/*
 * Writing the audit.
 */
#ifndef RETENTION_AUDIT_H
#define RETENTION_AUDIT_H

#include "metadata/passes.h"
#include "metadata/policy.h"
#include "metadata/run.h"

/* The reason of rows that a foreign key takes. */
#define AUDIT_CASCADE "cascade"

typedef struct AuditEntry
{
	int64 unit; /* entries of one pass with the same unit and relation add up */
	const char *relation;
	const char *action;
	const char *reason;
	RunKey key;
	const char *target; /* jsonb, or NULL */
	int64 rows;
} AuditEntry;

extern void audit_write(const PassRecord *pass, const List *entries);
extern void audit_merge(const PassRecord *pass);
extern void audit_policy_change(const Policy *policy, const char *reason, const char *detail);
extern void audit_tables(const char *policy, const char *action, const List *relids,
						 const List *counts);
extern void audit_event(const char *policy, const char *relation, Oid owner, const char *action,
						const char *reason, const char *detail);

#endif
