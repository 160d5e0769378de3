/*
 * The size of a table, for retention_artifacts.
 *
 * pg_total_relation_size() locks and opens each table and index, so a listing would wait for any
 * ALTER TABLE and fill the relation cache.  This asks the file system alone.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/relation.h"

/* A metapage and a root, neither of which is ever free. */
#define BARE_INDEX_BYTES ((int64) 2 * BLCKSZ)

PG_FUNCTION_INFO_V1(retention_total_bytes);

/* The size of one fork.  All its segments but the last are full, so a short one ends the search. */
static int64
fork_bytes(const char *path, ForkNumber fork)
{
	const char *first = fork == MAIN_FORKNUM ? path : psprintf("%s_%s", path, forkNames[fork]);
	int64 bytes = 0;

	for (int segment = 0; bytes == (int64) segment * RELSEG_SIZE * BLCKSZ; segment++)
	{
		const char *name = segment == 0 ? first : psprintf("%s.%d", first, segment);
		struct stat file;

		if (stat(name, &file) == 0)
			bytes += file.st_size;
		else if (errno != ENOENT)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not stat file \"%s\": %m", name));
	}
	return bytes;
}

/*
 * The size of all forks of a relation, or 0 if it has no storage or is gone.  Looking for files
 * that do not exist is the slowest part, so a relation of at most "bare_bytes" is assumed to have
 * no free space map and no visibility map.
 */
static int64
storage_bytes(Oid relid, int64 bare_bytes, bool is_index, bool is_unlogged)
{
	LOCAL_FCINFO(call, 1);
	Datum result;
	char *path;
	int64 bytes;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(relid), false};
	result = pg_relation_filepath(call);
	if (call->isnull)
		return 0;
	path = TextDatumGetCString(result);
	bytes = fork_bytes(path, MAIN_FORKNUM);
	if (bytes > bare_bytes)
		bytes += fork_bytes(path, FSM_FORKNUM) +
				 (is_index ? 0 : fork_bytes(path, VISIBILITYMAP_FORKNUM));
	return bytes + (is_unlogged ? fork_bytes(path, INIT_FORKNUM) : 0);
}

static int64
index_bytes(Oid relid, bool is_unlogged)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	int64 bytes = 0;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		bytes += storage_bytes(((Form_pg_index) GETSTRUCT(tuple))->indexrelid, BARE_INDEX_BYTES,
							   true, is_unlogged);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return bytes;
}

/* The size of a table with its indexes and its TOAST table. */
static int64
table_bytes(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	bool is_unlogged;
	bool has_index;
	int64 bare_bytes;
	Oid toast;

	CHECK_FOR_INTERRUPTS();
	if (!HeapTupleIsValid(tuple))
		return 0;
	form = (Form_pg_class) GETSTRUCT(tuple);
	is_unlogged = form->relpersistence == RELPERSISTENCE_UNLOGGED;
	has_index = form->relhasindex;
	toast = form->reltoastrelid;

	/* An empty table has maps only if VACUUM has emptied it. */
	bare_bytes = form->reltuples < 0 ? 0 : -1;
	ReleaseSysCache(tuple);
	return storage_bytes(relid, bare_bytes, false, is_unlogged) +
		   (has_index ? index_bytes(relid, is_unlogged) : 0) +
		   (OidIsValid(toast) ? table_bytes(toast) : 0);
}

/* _retention.total_bytes(relation).  That of a partitioned table is the sum over its leaves. */
Datum
retention_total_bytes(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	char kind = get_rel_relkind(relid);
	int64 bytes = 0;
	ListCell *cell;

	if (kind == RELKIND_RELATION || kind == RELKIND_MATVIEW)
		PG_RETURN_INT64(table_bytes(relid));
	if (kind != RELKIND_PARTITIONED_TABLE)
		PG_RETURN_NULL();
	foreach(cell, relation_heaps(relid))
		bytes += table_bytes(lfirst_oid(cell));
	PG_RETURN_INT64(bytes);
}
