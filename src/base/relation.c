/*
 * Facts about a table, from the system catalogs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/process.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"

#define LOCK_POLL_MILLISECONDS 2

/* The table's pg_class row, or zeros if it does not exist. */
static FormData_pg_class
class_form(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	FormData_pg_class form = {0};

	if (HeapTupleIsValid(tuple))
	{
		memcpy(&form, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
		ReleaseSysCache(tuple);
	}
	return form;
}

/* InvalidOid if the table does not exist. */
Oid
relation_owner(Oid relid)
{
	return class_form(relid).relowner;
}

/* The table's relfilenode.  It changes with each rewrite, which gives rows new ctids. */
Oid
relation_file(Oid relid)
{
	return class_form(relid).relfilenode;
}

/* The table's own blocks; 0 if it has no storage here, or is gone.  It stays locked for reading. */
BlockNumber
relation_blocks(Oid relid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	BlockNumber blocks;

	if (table == NULL)
		return 0;
	blocks = RELKIND_HAS_STORAGE(table->rd_rel->relkind) ? RelationGetNumberOfBlocks(table) : 0;
	table_close(table, NoLock);
	return blocks;
}

/* Does the current role have the privileges of the table's owner? */
bool
relation_is_callers(Oid relid)
{
	Oid owner = relation_owner(relid);

	return OidIsValid(owner) && has_privs_of_role(GetUserId(), owner);
}

/*
 * Does the current role own the table, and may it use the table's schema?  Only then may its
 * statements name a leaf directly, and not through the parent.
 */
bool
relation_owned_and_usable(Oid relid)
{
	return relation_owner(relid) == GetUserId() &&
		   schema_aclcheck(get_rel_namespace(relid), GetUserId(), ACL_USAGE) == ACLCHECK_OK;
}

void
relation_require_owner(Oid relid)
{
	if (!relation_is_callers(relid))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("must be owner of %s %s",
				   get_rel_relkind(relid) == RELKIND_VIEW ? "view" : "table", sql_relation(relid)),
			errhint("Run this as role \"%s\".", GetUserNameFromId(relation_owner(relid), false)));
}

/* Refuse all but a user's permanent or unlogged table.  "argument" names it in the error. */
void
relation_require_table(Oid relid, const char *argument)
{
	FormData_pg_class form = class_form(relid);
	const char *name = sql_relation(relid);
	const char *schema = get_namespace_name(form.relnamespace);

	if (form.relkind != RELKIND_RELATION && form.relkind != RELKIND_PARTITIONED_TABLE &&
		form.relkind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s %s is %s", argument, name,
					   form.relkind == RELKIND_VIEW		 ? "a view, not a table"
					   : form.relkind == RELKIND_MATVIEW ? "a materialized view, not a table"
														 : "not a table"),
				errhint("Name the table that holds the rows."));
	if (form.relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s \"%s\" is a temporary table", argument, NameStr(form.relname)),
				errhint("Use a permanent or unlogged table."));
	if (relid < FirstNormalObjectId || strcmp(schema, "_retention") == 0)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s %s is %s", argument, name,
					   relid < FirstNormalObjectId ? "a system catalog"
												   : "a private table of the extension"));
}

bool
server_uses_postgres_fdw(Oid server)
{
	Oid validator = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwvalidator;

	return OidIsValid(validator) && strcmp(get_func_name(validator), "postgres_fdw_validator") == 0;
}

/* Lock a table until the transaction ends, and make sure that it still exists. */
void
relation_lock(Oid relid, LOCKMODE mode)
{
	LockRelationOid(relid, mode);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
}

static bool
has_weaker_lock(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	while (--mode > NoLock)
	{
		if (LockHeldByMe(&tag, mode, false))
			return true;
	}
	return false;
}

/*
 * Lock a table for a pass.  If this backend already has a weaker lock on it, poll instead of
 * queuing.  Otherwise, when the session that we wait for asked for a stronger lock, the server
 * would at once fail that session's request as a deadlock.
 */
void
relation_lock_yielding(Oid relid, LOCKMODE mode)
{
	TimestampTz start;

	if (!has_weaker_lock(relid, mode))
	{
		LockRelationOid(relid, mode);
		return;
	}
	for (start = GetCurrentTimestamp(); !ConditionalLockRelationOid(relid, mode);)
	{
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), setting_lock_timeout))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not obtain lock on relation with OID %u", relid));
		process_doze(LOCK_POLL_MILLISECONDS);
	}
}

/* The tables that this one inherits from or is a partition of, at any distance, nearest first. */
List *
relation_ancestors(Oid relid)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *found = list_make1_oid(relid);

	for (int i = 0; i < list_length(found); i++)
	{
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple tuple;

		ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(list_nth_oid(found, i)));
		scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
		while (HeapTupleIsValid(tuple = systable_getnext(scan)))
			found = list_append_unique_oid(found, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return list_delete_first(found);
}

/* Is it this table, or one that inherits from it at any distance? */
bool
relation_is_within(Oid relid, Oid ancestor)
{
	return relid == ancestor || list_member_oid(relation_ancestors(relid), ancestor);
}

/*
 * Like relation_is_within(), but false once DETACH CONCURRENTLY has begun on the table, or on one
 * between it and "ancestor".
 */
bool
relation_is_attached(Oid relid, Oid ancestor)
{
	if (!relation_is_within(relid, ancestor))
		return false;
	for (; relid != ancestor && get_rel_relispartition(relid);
		 relid = get_partition_parent(relid, true))
	{
		if (PartitionHasPendingDetach(relid))
			return false;
	}
	return true;
}

bool
relations_share_rows(Oid a, Oid b)
{
	return relation_is_within(a, b) || relation_is_within(b, a);
}

/* The table and its descendants, except temporary ones.  Takes no lock, so some may be gone. */
List *
relation_family(Oid relid)
{
	List *family = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (class_form(lfirst_oid(cell)).relpersistence != RELPERSISTENCE_TEMP)
			family = lappend_oid(family, lfirst_oid(cell));
	}
	return family;
}

/* The table's ancestors, itself and its descendants: a write to any may reach its rows. */
List *
relation_line(Oid relid)
{
	return list_concat(relation_ancestors(relid), relation_family(relid));
}

/* The members of the table's family that hold rows: all that "tableoid" can name. */
List *
relation_heaps(Oid relid)
{
	List *heaps = NIL;
	ListCell *cell;

	foreach(cell, relation_family(relid))
	{
		char kind = get_rel_relkind(lfirst_oid(cell));

		if (kind == RELKIND_RELATION || kind == RELKIND_FOREIGN_TABLE)
			heaps = lappend_oid(heaps, lfirst_oid(cell));
	}
	return heaps;
}

/* Those of the heaps that are foreign tables. */
List *
heaps_foreign(const List *heaps)
{
	List *foreign = NIL;
	ListCell *cell;

	foreach(cell, heaps)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			foreign = lappend_oid(foreign, lfirst_oid(cell));
	}
	return foreign;
}
