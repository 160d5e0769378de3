/*
 * Stored runs: what is known of a partition beyond its rows.
 *
 * Lists of ids hold them as text.
 */
#include "postgres.h"

#include "catalog/private.h"
#include "catalog/run.h"

/*
 * Columns: id, key (dataset and partition columns in one object), at, recorded, exported,
 * verdict_reason, verdict_checksum.
 */
Store *
runs_store(const char *policy)
{
	return catalog_store("SELECT id, dataset_key || partition_key AS key, at, recorded, exported, "
						 "verdict_reason, verdict_checksum FROM _retention.run WHERE policy = $1",
						 "t", policy);
}

RunUse
runs_in_use(const char *policy)
{
	Rows *rows = catalog_query(
		"SELECT count(*) > 0, count(verdict_reason) > 0 FROM _retention.run WHERE policy = $1", "t",
		policy);

	return (RunUse){rows_bool(rows, 0, 0), rows_bool(rows, 0, 1)};
}

/* "keys" has the jsonb columns dataset_key and partition_key. */
void
runs_note_arrivals(const char *policy, Store *keys)
{
	catalog_query_source(keys,
						 "INSERT INTO _retention.run (policy, dataset_key, partition_key, at) "
						 "SELECT $1, coalesce(dataset_key, '{}'), partition_key, "
						 "(SELECT clock_timestamp()) FROM source ON CONFLICT DO NOTHING",
						 "t", policy);
}

/* "ids" has the column id.  A run that has been recorded since it was listed stays. */
void
runs_forget(Store *ids)
{
	catalog_query_source(
		ids, "DELETE FROM _retention.run r USING source s WHERE r.id = s.id AND NOT r.recorded",
		"");
}

void
runs_delete(const List *ids)
{
	if (ids != NIL)
		catalog_query("DELETE FROM _retention.run WHERE id = ANY ($1::bigint[])", "T", ids);
}

/* Columns: id, at. */
Store *
runs_times(const List *ids)
{
	return catalog_store("SELECT id, at FROM _retention.run WHERE id = ANY ($1::bigint[])", "T",
						 ids);
}

/* Record that a partition's removal takes more than this batch.  Returns the run's id. */
int64
run_start_purge(const char *policy, const RunKey *key, const char *reason, int64 checksum)
{
	return rows_int(
		catalog_query(
			"INSERT INTO _retention.run (policy, dataset_key, partition_key, at, "
			"partly_purged, verdict_reason, verdict_checksum) "
			"VALUES ($1, coalesce($2::jsonb, '{}'), $3::jsonb, clock_timestamp(), true, $4, $5) "
			"ON CONFLICT (policy, _retention.key_digest(dataset_key, partition_key)) DO UPDATE "
			"SET partly_purged = true, verdict_reason = $4, verdict_checksum = $5 RETURNING id",
			"tttti", policy, key->dataset, key->partition, reason, checksum),
		0, 0);
}

void
run_continue_purge(int64 id, int64 checksum)
{
	catalog_query("UPDATE _retention.run SET verdict_checksum = $2 WHERE id = $1", "ii", id,
				  checksum);
}

/* The run stays partly purged, but its verdict no longer stands: later passes judge it afresh. */
void
run_stop_purge(int64 id)
{
	catalog_query("UPDATE _retention.run SET verdict_reason = NULL, verdict_checksum = NULL "
				  "WHERE id = $1",
				  "i", id);
}

void
runs_stop_purges(const char *policy)
{
	catalog_query("UPDATE _retention.run SET verdict_reason = NULL, verdict_checksum = NULL "
				  "WHERE policy = $1 AND verdict_reason IS NOT NULL",
				  "t", policy);
}
