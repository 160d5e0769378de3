/*
 * What ingests remember of a dataset: its last run number, and its incremental marks.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "metadata/ingest.h"
#include "metadata/private.h"

/* The run number in a row of _retention.run or of the audit, if it has one. */
#define RUN_NUMBER                                                                                 \
	"CASE WHEN jsonb_typeof(r.partition_key -> $2) = 'number' "                                    \
	"THEN (r.partition_key -> $2)::bigint END"

/*
 * Wait until no other transaction is ingesting into the dataset, and keep others waiting until
 * this one ends.  Returns the id of the dataset's entry.  Under an older snapshot than the last
 * ingest's commit, this is a serialization failure.
 */
int64
ingest_take_turn(const char *policy, const char *dataset)
{
	return rows_int(catalog_query("INSERT INTO _retention.ingest AS i (policy, dataset_key) "
								  "VALUES ($1, coalesce($2::jsonb, '{}')) "
								  "ON CONFLICT (policy, _retention.key_digest(dataset_key, '{}')) "
								  "DO UPDATE SET last_run = i.last_run RETURNING id",
								  "tt", policy, dataset),
					0, 0);
}

/*
 * The greatest run number that was ingested, recorded or removed; at least 0.  The caller reads the
 * table's own greatest first, so that a run which a pass removes meanwhile is seen in one place or
 * the other.
 *
 * The audit also knows of runs that were loaded by other means.  Its entries about earlier tables
 * and policies of the same name are left out by their time.  To avoid reading it all again,
 * audit_read_to keeps where this call stopped, or the oldest pass that could still add to it.
 */
int64
ingest_last_run(int64 id, const Policy *policy, const char *run_column)
{
	return rows_int(
		catalog_query(
			"WITH policies (name, own, since) AS (SELECT $6, true, $4 UNION "
			"SELECT policy, false, (SELECT min(created_at) FROM _retention.creation WHERE relation = $5) "
			"FROM _retention.audit WHERE relation = $3 AND action = 'policy') "
			"UPDATE _retention.ingest i SET last_run = greatest(i.last_run, "
			"(SELECT max(" RUN_NUMBER ") FROM _retention.run r "
			"WHERE r.policy = i.policy AND r.dataset_key = i.dataset_key), "
			"(SELECT max(" RUN_NUMBER
			") FROM policies p JOIN _retention.audit r ON r.policy = p.name "
			"WHERE r.pass_id >= i.audit_read_to AND r.at >= p.since AND (p.own OR r.relation = $3) AND "
			"coalesce(r.dataset_key, '{}') = i.dataset_key)), "
			"audit_read_to = least((SELECT coalesce(max(pass_id), 0) + 1 FROM _retention.audit), "
			"(SELECT min(id) FROM _retention.pass WHERE status = 'running' AND policy IN (SELECT name FROM policies))) "
			"WHERE id = $1 RETURNING last_run",
			"ittzot", id, run_column, sql_relation(policy->relid), policy->created_at,
			policy->relid, policy->name),
		0, 0);
}

void
ingest_save_run(int64 id, int64 run)
{
	catalog_query("UPDATE _retention.ingest SET last_run = $2 WHERE id = $1", "ii", id, run);
}

/* The dataset's list of Mark.  Each is stored as [value, rows]; 1.0 stored the value alone. */
List *
ingest_marks(int64 id)
{
	Rows *rows = catalog_query("SELECT key, value ->> 0, coalesce((value ->> 1)::bigint, $2) "
							   "FROM _retention.ingest, jsonb_each(marks) WHERE id = $1",
							   "ii", id, (int64) MARK_ROWS_UNKNOWN);
	List *marks = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		Mark *mark = palloc(sizeof(Mark));

		*mark = (Mark){rows_text(rows, i, 0), rows_text(rows, i, 1), rows_int(rows, i, 2)};
		marks = lappend(marks, mark);
	}
	return marks;
}

void
ingest_save_mark(int64 id, const Mark *mark)
{
	catalog_query("UPDATE _retention.ingest SET marks = marks || "
				  "jsonb_build_object($2, jsonb_build_array($3, $4)) "
				  "WHERE id = $1",
				  "itti", id, mark->column, mark->value, mark->rows);
}
