/*
 * Writing the audit.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/audit.h"
#include "metadata/private.h"

#define ENTRY_COLUMNS 8

/* Add a batch's entries to the audit.  No two of them may have the same unit and relation. */
void
audit_write(const PassRecord *pass, const List *entries)
{
	List *columns[ENTRY_COLUMNS] = {NIL};
	ListCell *cell;

	if (entries == NIL)
		return;
	foreach(cell, entries)
	{
		const AuditEntry *entry = lfirst(cell);
		const char *values[ENTRY_COLUMNS] = {psprintf(INT64_FORMAT, entry->unit),
											 entry->relation,
											 entry->action,
											 entry->reason,
											 entry->key.dataset,
											 entry->key.partition,
											 entry->target,
											 psprintf(INT64_FORMAT, entry->rows)};

		for (int i = 0; i < ENTRY_COLUMNS; i++)
			columns[i] = lappend(columns[i], unconstify(char *, values[i]));
	}
	catalog_query("INSERT INTO _retention.audit AS a (pass_id, unit, relation, at, policy, owner, "
				  "action, reason, dataset_key, partition_key, target, row_count, run_by) "
				  "SELECT $1, unit::bigint, relation, clock_timestamp(), $2, $3, action, reason, "
				  "dataset::jsonb, part::jsonb, target::jsonb, n::bigint, $4 "
				  "FROM unnest($5, $6, $7, $8, $9, $10, $11, $12) "
				  "e (unit, relation, action, reason, dataset, part, target, n) "
				  "ON CONFLICT (pass_id, unit, relation) DO UPDATE "
				  "SET row_count = a.row_count + excluded.row_count, at = excluded.at",
				  "itotTTTTTTTT", pass->id, pass->policy, pass->owner, pass->run_by, columns[0],
				  columns[1], columns[2], columns[3], columns[4], columns[5], columns[6],
				  columns[7]);
}

/*
 * Merge the pass's entries that are for the same partition.  Each plan numbers its own units, so a
 * partition from which two plans took rows has two entries.
 */
void
audit_merge(const PassRecord *pass)
{
	catalog_query(
		"WITH split AS (SELECT relation, min(unit) AS first, array_agg(unit) AS units, max(at) AS at, "
		"sum(row_count) AS row_count FROM _retention.audit WHERE pass_id = $1 "
		"GROUP BY relation, unit < 0, dataset_key, partition_key, target HAVING count(*) > 1), "
		"later AS (DELETE FROM _retention.audit a USING split s WHERE a.pass_id = $1 "
		"AND a.relation = s.relation AND a.unit = ANY (s.units) AND a.unit > s.first) "
		"UPDATE _retention.audit a SET row_count = s.row_count, at = s.at FROM split s "
		"WHERE a.pass_id = $1 AND a.relation = s.relation AND a.unit = s.first",
		"i", pass->id);
}

/* Record something that a user did.  "action" is hold, release or policy. */
void
audit_event(const char *policy, const char *relation, Oid owner, const char *action,
			const char *reason, const char *detail)
{
	catalog_query(
		"INSERT INTO _retention.audit (pass_id, unit, relation, at, policy, owner, action, "
		"reason, row_count, run_by, detail) VALUES (nextval('_retention.pass_id'), 0, $1, "
		"clock_timestamp(), $2, $3, $4, $5, 0, $6, $7)",
		"ttotttt", relation, policy, owner, action, reason, GetUserNameFromId(GetUserId(), false),
		detail);
}

void
audit_policy_change(const Policy *policy, const char *reason, const char *detail)
{
	audit_event(policy->name, sql_relation(policy->relid), relation_owner(policy->relid), "policy",
				reason, detail);
}

/* Record a restore or a forget.  "counts" has the number of rows for each table, as text. */
void
audit_tables(const char *policy, const char *action, const List *relids, const List *counts)
{
	catalog_query(
		"INSERT INTO _retention.audit (pass_id, unit, relation, at, policy, owner, action, row_count, "
		"run_by) SELECT (SELECT nextval('_retention.pass_id')), 0, c.oid::regclass::text, "
		"clock_timestamp(), $1, c.relowner, $2, n::bigint, $3 FROM unnest($4, $5) t (relid, n) "
		"JOIN pg_class c ON c.oid = relid",
		"tttOT", policy, action, GetUserNameFromId(GetUserId(), false), relids, counts);
}
