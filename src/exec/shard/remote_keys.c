/*
 * Asking another server which tables its foreign keys would change.
 *
 * That server may be older than this one, so newer columns of its catalogs are read through jsonb.
 * Its names need not fit this database's encoding, so they come as hex digits of their UTF-8.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/remote_conn.h"
#include "base/sqltext.h"
#include "exec/shard/remote_keys.h"

#define LOOKUP_MILLISECONDS 30000

/* The names of the columns of a table that meet a condition. */
#define COLUMNS(relid, condition)                                                                  \
	"ARRAY(SELECT attname FROM pg_attribute a WHERE attrelid = " relid " AND (" condition "))"

/* The policy's tables and their children, and the columns that it sets; NULL where it deletes. */
#define FAMILY                                                                                     \
	"family (relid, changed) AS ("                                                                 \
	" SELECT to_regclass(name)::oid, nullif(ARRAY[%s]::name[], '{}') FROM unnest(ARRAY[%s]) name"  \
	" UNION SELECT inhrelid, changed FROM family JOIN pg_inherits ON inhparent = relid)"

/* Before version 15, a row that moves to another partition fires the actions of a delete. */
#define MOVES_BY_DELETE                                                                             \
	"current_setting('server_version_num')::int < 150000 AND EXISTS ("                              \
	" SELECT FROM family JOIN pg_partitioned_table ON partrelid = relid WHERE changed && " COLUMNS( \
		"relid", "attnum = ANY (partattrs) OR 0 = ANY (partattrs)") ")"

/* The foreign keys, and with a NULL name the way from a table to each of its partitions. */
#define LINKS                                                                                              \
	"links AS (SELECT confrelid, conrelid, conname, confdeltype, confupdtype, confkey, conkey, k AS whole" \
	" FROM pg_constraint k WHERE contype = 'f'"                                                            \
	" UNION ALL SELECT inhparent, inhrelid, NULL, NULL, NULL, NULL, NULL, NULL"                            \
	" FROM pg_inherits JOIN pg_class p ON p.oid = inhparent WHERE relkind = 'p')"

/* A generated column may change with any other. */
#define FOLLOWS_LINK                                                                                     \
	"conname IS NULL OR CASE WHEN changed IS NULL THEN confdeltype"                                      \
	" WHEN EXISTS (SELECT FROM pg_attribute a WHERE attrelid = confrelid AND attnum = ANY (confkey) AND" \
	"  (attname = ANY (changed) OR to_jsonb(a) ->> 'attgenerated' <> '')) THEN confupdtype"              \
	" END IN ('c', 'n', 'd')"

#define CHANGED_BY_LINK                                                                                                      \
	"CASE WHEN conname IS NULL THEN changed"                                                                                 \
	" WHEN changed IS NOT NULL THEN " COLUMNS("conrelid", "attnum = ANY (conkey)") " WHEN confdeltype <> 'c' THEN " COLUMNS( \
		"conrelid",                                                                                                          \
		"coalesce(nullif(to_jsonb(whole) -> 'confdelsetcols', 'null'), to_jsonb(conkey)) @> to_jsonb(attnum)") " END"

#define REACHED                                                                                    \
	"reached (relid, key, changed) AS (SELECT relid, NULL::name, changed FROM family"              \
	" UNION SELECT relid, NULL, NULL FROM family WHERE " MOVES_BY_DELETE                           \
	" UNION SELECT conrelid, coalesce(key, conname), " CHANGED_BY_LINK                             \
	" FROM reached JOIN links ON confrelid = relid WHERE " FOLLOWS_LINK ")"

/* Rows (table, key, deletes): the tables that a key reaches, and those that they inherit from. */
#define CASCADES_SQL                                                                               \
	"SET LOCAL search_path = pg_catalog, pg_temp; WITH RECURSIVE " FAMILY ", " LINKS ", " REACHED  \
	", "                                                                                           \
	"touched (relid, key, deletes) AS ("                                                           \
	" SELECT relid, key, changed IS NULL FROM reached WHERE key IS NOT NULL"                       \
	" UNION SELECT inhparent, key, deletes FROM touched JOIN pg_inherits ON inhrelid = relid) "    \
	"SELECT encode(convert_to(nspname || '.' || relname, 'UTF8'), 'hex'),"                         \
	" CASE WHEN pg_client_encoding() IN ('UTF8', getdatabaseencoding()) THEN key::text"            \
	"  ELSE regexp_replace(key, '[^ -~]', '?', 'g') END, deletes"                                  \
	" FROM touched JOIN pg_class c ON c.oid = relid"                                               \
	" JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 3 DESC, 2"

static const char *
remote_schema(const ForeignTable *table)
{
	return sql_or_else(foreign_option(table->options, "schema_name"),
					   get_namespace_name(get_rel_namespace(table->relid)));
}

static const char *
remote_table(const ForeignTable *table)
{
	return sql_or_else(foreign_option(table->options, "table_name"), get_rel_name(table->relid));
}

static char *
name_digits(const ForeignTable *table)
{
	const char *name = psprintf("%s.%s", remote_schema(table), remote_table(table));
	const char *utf8 = pg_server_to_any(name, (int) strlen(name), PG_UTF8);
	char *digits = palloc0(strlen(utf8) * 2 + 1);

	(void) hex_encode(utf8, strlen(utf8), digits);
	return digits;
}

static char *
cascades_sql(const Rule *rule, Oid server)
{
	List *tables = NIL;
	List *columns = NIL;
	ListCell *heap;
	ListCell *cell;

	foreach(heap, heaps_foreign(rule->heaps))
	{
		const ForeignTable *table = GetForeignTable(lfirst_oid(heap));

		if (table->serverid != server)
			continue;
		tables = lappend(tables, quote_literal_cstr(quote_qualified_identifier(
									 remote_schema(table), remote_table(table))));
		foreach(cell, rule->assignments)
		{
			const char *name = ((Assignment *) lfirst(cell))->column->name;
			const List *options =
				GetForeignColumnOptions(table->relid, get_attnum(table->relid, name));

			name = sql_or_else(foreign_option(options, "column_name"), name);
			columns = lappend(columns, quote_literal_cstr(name));
		}
	}
	return psprintf(CASCADES_SQL, strings_join(columns, ", "), strings_join(tables, ", "));
}

/* Of Cascade, those that delete first.  Call it as the policy's owner. */
List *
remote_cascades_on(const Rule *rule, Oid server)
{
	MemoryContext context = CurrentMemoryContext;
	const UserMapping *mapping = GetUserMapping(GetUserId(), server);
	char *failure = psprintf("cannot read the foreign keys on server \"%s\"",
							 GetForeignServer(server)->servername);
	List *volatile rows = NIL;
	List *cascades = NIL;
	ListCell *cell;

	if (login_is_delegated(mapping))
		return NIL;
	PG_TRY();
	{
		rows = remote_conn_query(login_create(mapping), cascades_sql(rule, server),
								 LOOKUP_MILLISECONDS);
	}
	PG_CATCH();
	{
		error_rethrow_within(context, failure, "A pass needs a second connection for that.");
	}
	PG_END_TRY();
	foreach(cell, rows)
	{
		char **row = lfirst(cell);
		Cascade *cascade = palloc(sizeof(Cascade));

		*cascade = (Cascade){server, row[0], row[1], row[2][0] == 't'};
		cascades = lappend(cascades, cascade);
	}
	return cascades;
}

/* The first that reaches the rows of this foreign table; or NULL. */
const Cascade *
remote_cascade_to(const List *cascades, Oid relid)
{
	const ForeignTable *table;
	char *digits = NULL;
	ListCell *cell;

	/* It is not locked, and may have been dropped. */
	if (get_rel_name(relid) == NULL)
		return NULL;
	table = GetForeignTable(relid);
	foreach(cell, cascades)
	{
		const Cascade *cascade = lfirst(cell);

		if (cascade->server != table->serverid)
			continue;
		if (digits == NULL)
			digits = name_digits(table);
		if (strcmp(cascade->table, digits) == 0)
			return cascade;
	}
	return NULL;
}
