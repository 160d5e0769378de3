/*
 * The keys of datasets and partitions, in all the tables that store them.
 */
#include "postgres.h"

#include "metadata/private.h"
#include "metadata/stored_keys.h"

static const char *const tables[] = {"run", "override", "ingest"};

/* Columns: kind, id, dataset_key, partition_key.  An object is empty where it has no columns. */
Store *
keys_store(const char *policy)
{
	return catalog_store(
		"SELECT 0 AS kind, id, dataset_key, partition_key FROM _retention.run WHERE policy = $1 "
		"UNION ALL SELECT 1, id, dataset_key, '{}' FROM _retention.override WHERE policy = $1 "
		"UNION ALL SELECT 2, id, dataset_key, '{}' FROM _retention.ingest WHERE policy = $1",
		"t", policy);
}

/* Give an entry a new key.  False if another entry has that key. */
bool
key_replace(KeyKind kind, int64 id, const RunKey *key)
{
	bool run = kind == KEY_OF_RUN;

	return catalog_query(
			   psprintf(
				   "UPDATE _retention.%s e SET dataset_key = coalesce($2::jsonb, '{}')%s WHERE id = $1 AND "
				   "NOT EXISTS (SELECT FROM _retention.%s WHERE policy = e.policy AND id <> $1 AND "
				   "_retention.key_digest(dataset_key, %s) = "
				   "_retention.key_digest(coalesce($2::jsonb, '{}'), coalesce($3::jsonb, '{}')))",
				   tables[kind], run ? ", partition_key = $3::jsonb" : "", tables[kind],
				   run ? "partition_key" : "'{}'"),
			   "itt", id, key->dataset, key->partition)
			   ->processed > 0;
}

void
key_delete(KeyKind kind, int64 id)
{
	catalog_query(psprintf("DELETE FROM _retention.%s WHERE id = $1", tables[kind]), "i", id);
}
