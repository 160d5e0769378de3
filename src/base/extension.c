/*
 * The extension's own row in pg_extension, cached, and whether its version is this library's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/role.h"

static struct
{
	bool valid;
	Oid oid;
	Oid owner;
	Oid schema;
	NameData version;
} extension;

/*
 * pg_extension sends no invalidations.  But creating, dropping or reassigning the extension also
 * changes its private schema, and updating it changes a function or a table.
 */
static void
forget_extension(Datum arg, int cache, uint32 hash)
{
	(void) arg;
	(void) cache;
	(void) hash;
	extension.valid = false;
}

static void
on_table_change(Datum arg, Oid relid)
{
	(void) relid;
	forget_extension(arg, 0, 0);
}

static void
find_extension(void)
{
	static bool watching = false;
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (extension.valid)
		return;
	if (!watching)
	{
		CacheRegisterSyscacheCallback(NAMESPACEOID, forget_extension, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, forget_extension, (Datum) 0);
		CacheRegisterRelcacheCallback(on_table_change, (Datum) 0);
	}
	watching = true;

	catalog = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("retention"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	extension.oid = InvalidOid;
	if (HeapTupleIsValid(tuple))
	{
		Form_pg_extension form = (Form_pg_extension) GETSTRUCT(tuple);
		Datum version = heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog),
									 &(bool){false});

		extension.oid = form->oid;
		extension.owner = form->extowner;
		extension.schema = form->extnamespace;
		namestrcpy(&extension.version, TextDatumGetCString(version));
		extension.valid = strcmp(NameStr(extension.version), RETENTION_VERSION) == 0;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* InvalidOid if this database does not have the extension. */
Oid
extension_oid(void)
{
	find_extension();
	return extension.oid;
}

/* Does this database have the SQL objects that this library was built for? */
bool
extension_fits_library(void)
{
	return OidIsValid(extension_oid()) &&
		   strcmp(NameStr(extension.version), RETENTION_VERSION) == 0;
}

/*
 * Report that the extension's version is not the library's; nothing if it is not installed.  Call
 * it after extension_fits_library() has returned false.
 */
void
extension_report_misfit(int level)
{
	if (!OidIsValid(extension.oid))
		return;
	ereport(
		level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg(
			"extension \"retention\" is at version %s in this database, but its loaded library is version %s",
			NameStr(extension.version), RETENTION_VERSION),
		errdetail("Until they agree, no policy is applied and none follows a change of schema."),
		errhint(
			"Run ALTER EXTENSION retention UPDATE.  If the library is the older one, reconnect, or restart a server that preloads it."));
}

static void
require_extension(void)
{
	if (!OidIsValid(extension_oid()))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"retention\" is not installed in this database"),
				errhint("Run CREATE EXTENSION retention."));
	if (!extension_fits_library())
		extension_report_misfit(ERROR);
}

Oid
extension_owner(void)
{
	require_extension();
	return extension.owner;
}

/* The schema of the public functions and views, quoted. */
const char *
extension_schema(void)
{
	require_extension();
	return quote_identifier(get_namespace_name(extension.schema));
}
