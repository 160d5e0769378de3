/*
 * What pg_dump reads: the rows of the private tables that the caller may see, as text.
 *
 * This uses SPI and not catalog_query(), since a dump must work before the extension is updated.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/dumped_tables.h"
#include "metadata/private.h"

#define DUMP_COLUMNS 3

/* Few, since a row may be large. */
#define FETCH_ROWS 16

PG_FUNCTION_INFO_V1(retention_dump_rows);

static const char *const sequences_sql =
	"SELECT relname::text, '{last_value}'::text[], ARRAY[pg_sequence_last_value(oid)::text] "
	"FROM pg_class WHERE relnamespace = '_retention'::regnamespace AND "
	"CASE relkind WHEN 'S' THEN pg_sequence_last_value(oid) IS NOT NULL END ORDER BY 1";

static char *
table_sql(const DumpedTable *table, bool whole)
{
	Relation relation = table_open(private_relation(table->name), AccessShareLock);
	List *names = NIL;
	List *fields = NIL;

	for (int i = 0; i < relation->rd_att->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(relation->rd_att, i);

		if (column->attisdropped || column->attgenerated)
			continue;
		names = lappend(names, quote_literal_cstr(NameStr(column->attname)));
		fields =
			lappend(fields, psprintf("t.%s::text", quote_identifier(NameStr(column->attname))));
	}
	table_close(relation, NoLock);
	return psprintf("SELECT %s::text, ARRAY[%s], ARRAY[%s] FROM _retention.%s t WHERE %s",
					quote_literal_cstr(table->name), strings_join(names, ", "),
					strings_join(fields, ", "), quote_identifier(table->name),
					dumped_table_dump_condition(table, whole));
}

/* Return the query's rows.  It is read-only, and so runs under the dump's snapshot. */
static void
put_rows(FunctionCallInfo fcinfo, const char *sql, Oid caller)
{
	Portal cursor = SPI_cursor_open_with_args(NULL, sql, 1, (Oid[]){OIDOID},
											  (Datum[]){ObjectIdGetDatum(caller)}, NULL, true,
											  CURSOR_OPT_NO_SCROLL);

	do
	{
		SPI_cursor_fetch(cursor, true, FETCH_ROWS);
		for (uint64 i = 0; i < SPI_processed; i++)
		{
			Datum values[DUMP_COLUMNS];
			bool nulls[DUMP_COLUMNS];

			heap_deform_tuple(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, values, nulls);
			srf_put(fcinfo, values, nulls);
		}
		SPI_freetuptable(SPI_tuptable);
	} while (SPI_processed > 0);
	SPI_cursor_close(cursor);
}

/* _retention.dump_rows() */
Datum
retention_dump_rows(PG_FUNCTION_ARGS)
{
	Oid caller = GetUserId();
	Oid dump = private_relation("dump");
	bool whole = relation_is_callers(dump) || has_privs_of_role(caller, ROLE_PG_READ_ALL_DATA);
	RoleSwitch role;
	ListCell *cell;

	srf_begin(fcinfo);
	role_enter(&role, relation_owner(dump), NULL, NULL);
	SPI_connect();
	put_rows(fcinfo, sequences_sql, caller);
	foreach(cell, dumped_tables())
		put_rows(fcinfo, table_sql(lfirst(cell), whole), caller);
	SPI_finish();
	role_leave(&role);
	return (Datum) 0;
}
