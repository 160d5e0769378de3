/*
 * Stored runs: what is known of a partition beyond its rows.
 *
 * Lists of ids hold them as text.
 */
#include "postgres.h"

#include "metadata/private.h"
#include "metadata/run.h"

/*
 * All the policy's runs.  Columns: id, key (dataset and partition columns in one object), at,
 * recorded, verdict_reason, verdict_checksum.
 */
Store *
runs_store(const char *policy)
{
	return catalog_store("SELECT id, dataset_key || partition_key AS key, at, recorded, "
						 "verdict_reason, verdict_checksum FROM _retention.run WHERE policy = $1",
						 "t", policy);
}

/* Columns: id, key and export_digest of the runs that are marked as exported. */
Store *
runs_marked(const char *policy)
{
	return catalog_store(
		"SELECT id, dataset_key || partition_key AS key, export_digest FROM _retention.run "
		"WHERE policy = $1 AND exported AND export_digest IS NOT NULL",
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

/* Store a run for each new key.  "keys" has the jsonb columns dataset_key and partition_key. */
void
runs_note_arrivals(const char *policy, Store *keys)
{
	catalog_query_source(keys,
						 "INSERT INTO _retention.run (policy, dataset_key, partition_key, at) "
						 "SELECT $1, coalesce(dataset_key, '{}'), partition_key, "
						 "(SELECT clock_timestamp()) FROM source ON CONFLICT DO NOTHING",
						 "t", policy);
}

/* Delete the runs in the column "id" of "ids", except any that has been recorded since. */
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

/*
 * The sorted ids of those runs that still exist, and whose time is not after the one given for each
 * in "times".
 */
Rows *
runs_not_after(const List *ids, const List *times)
{
	return catalog_query("SELECT r.id FROM unnest($1::bigint[], $2::timestamptz[]) g (id, at) "
						 "JOIN _retention.run r ON r.id = g.id AND r.at <= g.at ORDER BY 1",
						 "TT", ids, times);
}

/*
 * The sorted ids of those runs whose export marks still hold.  A mark holds if the rows have the
 * digest that it was made with or, for a partly purged run, if the rows that are left have the
 * stored checksum.  A NULL digest is not compared.
 */
Rows *
runs_still_exported(const List *ids, const List *digests, const List *checksums)
{
	return catalog_query(
		"SELECT r.id FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) g (id, digest, checksum) "
		"JOIN _retention.run r ON r.id = g.id AND r.exported WHERE g.digest IS NULL OR "
		"g.digest = r.export_digest OR g.checksum = r.verdict_checksum ORDER BY 1",
		"TTT", ids, digests, checksums);
}

/* Store the checksum of the related rows that are left of a partly purged export-only run. */
void
run_save_related_checksum(int64 id, int64 checksum)
{
	catalog_query("UPDATE _retention.run SET related_checksum = $2 WHERE id = $1", "ii", id,
				  checksum);
}

/* False if the run has no such checksum yet. */
bool
run_lower_related_checksum(int64 id, int64 gone)
{
	return catalog_query("UPDATE _retention.run SET related_checksum = related_checksum - $2 "
						 "WHERE id = $1 AND related_checksum IS NOT NULL RETURNING id",
						 "ii", id, gone)
			   ->count > 0;
}

bool
run_has_related_checksum(int64 id, int64 checksum)
{
	return catalog_query(
			   "SELECT FROM _retention.run WHERE id = $1 AND coalesce(related_checksum, 0) = $2",
			   "ii", id, checksum)
			   ->count > 0;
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

/*
 * Like run_start_purge(), for a run that is stored already, perhaps with another spelling of its
 * key.  False if it is gone.
 */
bool
run_continue_purge(int64 id, const char *reason, int64 checksum)
{
	return catalog_query(
			   "UPDATE _retention.run SET partly_purged = true, verdict_reason = $2, verdict_checksum = $3 WHERE id = $1",
			   "iti", id, reason, checksum)
			   ->processed > 0;
}

/* The run stays partly purged, but its verdict no longer stands: later passes judge it afresh. */
void
run_stop_purge(int64 id)
{
	catalog_query("UPDATE _retention.run SET verdict_reason = NULL, verdict_checksum = NULL "
				  "WHERE id = $1",
				  "i", id);
}

/* Do run_stop_purge() for the runs of one dataset, or of all if that is NULL. */
void
runs_stop_purges(const char *policy, const char *dataset)
{
	catalog_query("UPDATE _retention.run SET verdict_reason = NULL, verdict_checksum = NULL "
				  "WHERE policy = $1 AND verdict_reason IS NOT NULL AND "
				  "(dataset_key = $2::jsonb) IS NOT FALSE",
				  "tt", policy, dataset);
}

/* Delete all the policy's runs.  False if it had none. */
bool
runs_delete_all(const char *policy)
{
	return catalog_query("DELETE FROM _retention.run WHERE policy = $1", "t", policy)->processed >
		   0;
}

/*
 * The run is complete as of "at".  What was known of an earlier load under this key no longer
 * holds: neither its purge nor its export.
 */
void
run_record(const char *policy, const RunKey *key, TimestampTz at)
{
	catalog_query(
		"INSERT INTO _retention.run AS r (policy, dataset_key, partition_key, at, recorded) "
		"VALUES ($1, coalesce($2::jsonb, '{}'), $3::jsonb, $4, true) "
		"ON CONFLICT (policy, _retention.key_digest(dataset_key, partition_key)) DO UPDATE "
		"SET at = $4, recorded = true, exported = r.exported AND r.at = $4, "
		"partly_purged = false, verdict_reason = NULL, verdict_checksum = NULL",
		"tttz", policy, key->dataset, key->partition, at);
}

/*
 * Mark a partition as exported.  "digest" is that of its rows, or 0 if it has none.  Returns false
 * if it has neither rows nor a recorded run.
 */
bool
run_mark_exported(const char *policy, const RunKey *key, int64 digest)
{
	return catalog_query(
			   "INSERT INTO _retention.run (policy, dataset_key, partition_key, at, exported, export_digest) "
			   "SELECT $1, d, p, clock_timestamp(), true, $4 "
			   "FROM (VALUES (coalesce($2::jsonb, '{}'), $3::jsonb)) k (d, p) "
			   "WHERE $4 <> 0 OR EXISTS (SELECT FROM _retention.run WHERE policy = $1 AND recorded AND "
			   "_retention.key_digest(dataset_key, partition_key) = _retention.key_digest(d, p)) "
			   "ON CONFLICT (policy, _retention.key_digest(dataset_key, partition_key)) DO UPDATE "
			   "SET exported = true, export_digest = $4, verdict_reason = NULL, verdict_checksum = NULL",
			   "ttti", policy, key->dataset, key->partition, digest)
			   ->processed > 0;
}
