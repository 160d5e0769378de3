/*
 * Reading the names of tables and roles from a dump.
 *
 * A restore may lack some: tables can be excluded, and roles are not part of a database's dump.
 * What belongs to a missing one is kept under an OID that names nothing, until that table is
 * restored too.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/references.h"

/* Among the system's own OIDs, and no role's. */
#define NO_ROLE 1

#define FIRST_STAND_IN 0xF0000000

PG_FUNCTION_INFO_V1(retention_table_ref_in);
PG_FUNCTION_INFO_V1(retention_role_ref_in);

/* Is it a bare OID?  That is how a dump prints a table or role that had been dropped. */
static bool
is_number(const char *printed)
{
	return isdigit((unsigned char) printed[0]);
}

/*
 * An unused OID for a missing table.  It is derived from the name, so that the table is recognised
 * if it is restored later.
 */
static Oid
stand_in_for(const char *schema, const char *table)
{
	uint32 hash = hash_combine(hash_bytes((const unsigned char *) schema, (int) strlen(schema)),
							   hash_bytes((const unsigned char *) table, (int) strlen(table)));

	while (get_rel_relkind(FIRST_STAND_IN | hash) != '\0')
		hash++;
	return FIRST_STAND_IN | hash;
}

Datum
retention_table_ref_in(PG_FUNCTION_ARGS)
{
	const char *printed = PG_GETARG_CSTRING(0);
	RangeVar *name;
	Oid relid;

	if (strcmp(printed, "-") == 0)
		PG_RETURN_OID(InvalidOid);
	if (is_number(printed))
		PG_RETURN_OID(stand_in_for("", printed));
	name = makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(printed)));
	relid = RangeVarGetRelid(name, NoLock, true);
	PG_RETURN_OID(
		OidIsValid(relid) ? relid : stand_in_for(sql_or_else(name->schemaname, ""), name->relname));
}

Datum
retention_role_ref_in(PG_FUNCTION_ARGS)
{
	const char *printed = PG_GETARG_CSTRING(0);
	char *name = is_number(printed) ? NULL : string_as_identifier(printed);
	Oid role = name != NULL ? get_role_oid(name, true) : InvalidOid;

	PG_RETURN_OID(OidIsValid(role) ? role : NO_ROLE);
}

/* Does a policy, hold, related table or query node refer to this stand-in? */
static bool
is_awaited(Oid stand_in)
{
	return catalog_query(
			   "SELECT FROM _retention.policy WHERE relation = $1 UNION ALL "
			   "SELECT FROM _retention.policy WHERE move_to = $1 UNION ALL "
			   "SELECT FROM _retention.hold WHERE relation = $1 AND released_at IS NULL UNION ALL "
			   "SELECT FROM _retention.related WHERE relation = $1 OR move_to = $1 UNION ALL "
			   "SELECT FROM _retention.query_node WHERE relation = $1 LIMIT 1",
			   "o", stand_in)
			   ->count > 0;
}

/*
 * Point references at a table that is being restored, if an earlier restore left it out and gave
 * them a stand-in.
 */
void
references_adopt(Oid relid)
{
	Oid stand_in = stand_in_for(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
	Rows *columns;

	if (!is_awaited(stand_in))
		return;
	columns = catalog_query(
		"SELECT attrelid::regclass, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid "
		"WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r' AND atttypid = '_retention.table_ref'::regtype",
		"");
	for (int i = 0; i < columns->count; i++)
	{
		const char *column = rows_text(columns, i, 1);

		catalog_query(psprintf("UPDATE %s SET %s = $2 WHERE %s = $1", rows_text(columns, i, 0),
							   column, column),
					  "oo", stand_in, relid);
	}
}
