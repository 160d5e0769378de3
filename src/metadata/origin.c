/*
 * A policy's origin: the server and the database in which it was approved.  A policy that is found
 * anywhere else is a copy, and waits for retention_resume().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/restore_marks.h"
#include "base/sqltext.h"
#include "base/store.h"

/* An origin is stored as a text[] with these elements. */
enum
{
	ORIGIN_SYSTEM,
	ORIGIN_DATABASE,
	ORIGIN_DATABASE_NAME,
	ORIGIN_MARKS /* and all that follow; see restore_marks.c */
};

PG_FUNCTION_INFO_V1(retention_origin);
PG_FUNCTION_INFO_V1(retention_restored_from);

static List *
current_origin(void)
{
	return list_concat(list_make3(psprintf(UINT64_FORMAT, GetSystemIdentifier()),
								  psprintf("%u", MyDatabaseId), get_database_name(MyDatabaseId)),
					   restore_marks());
}

/* _retention.origin() */
Datum
retention_origin(PG_FUNCTION_ARGS)
{
	ArrayBuildState *state = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, current_origin())
		accumArrayResult(state, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
						 CurrentMemoryContext);
	return makeArrayResult(state, CurrentMemoryContext);
}

static List *
read_origin(Datum array)
{
	List *origin = text_array_list(array);

	if (list_length(origin) < ORIGIN_MARKS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the origin of a retention policy is incomplete"));
	return origin;
}

static bool
agree(const List *a, const List *b, int element)
{
	return strcmp(list_nth(a, element), list_nth(b, element)) == 0;
}

/*
 * Compare databases by OID.  On another system the name is enough, because pg_upgrade makes a new
 * system, and to version 14 it does not keep the databases' OIDs.
 */
static bool
is_same_database(const List *stored, const List *current)
{
	return agree(stored, current, ORIGIN_DATABASE) ||
		   (!agree(stored, current, ORIGIN_SYSTEM) && agree(stored, current, ORIGIN_DATABASE_NAME));
}

static bool
is_template(Oid database)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool marked;

	if (!HeapTupleIsValid(tuple))
		return false;
	marked = ((Form_pg_database) GETSTRUCT(tuple))->datistemplate;
	ReleaseSysCache(tuple);
	return marked;
}

/* _retention.restored_from(origin).  NULL if a policy of this origin may run here. */
Datum
retention_restored_from(PG_FUNCTION_ARGS)
{
	List *stored = read_origin(PG_GETARG_DATUM(0));
	List *current = current_origin();
	ListCell *cell;

	for_each_from(cell, current, ORIGIN_MARKS)
	{
		if (!strings_contain(stored, lfirst(cell)))
			PG_RETURN_TEXT_P(cstring_to_text("a backup of the server"));
	}
	if (is_same_database(stored, current) || is_template(atooid(list_nth(stored, ORIGIN_DATABASE))))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text("another database, by a copy with TEMPLATE"));
}
