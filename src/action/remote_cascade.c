/*
 * The foreign keys of other servers, where they would reach rows that must stay.
 *
 * Their rows cannot be followed from here, so a pass is refused wherever a key's action could
 * delete rows of the policy's own table, or touch those of a table that has a hold.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "action/remote_cascade.h"
#include "base/attempt.h"
#include "base/dialog.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "catalog/hold.h"
#include "catalog/locks.h"
#include "catalog/private.h"

#define LOOKUP_MILLISECONDS 30000

/*
 * The tables whose rows a key's action deletes or changes, and those that they inherit from, when
 * rows of some tables are deleted, or else some of their columns set.
 */
#define REACHED_SQL                                                                                \
	"SET LOCAL search_path = pg_catalog, pg_temp; "                                                \
	"WITH RECURSIVE keys AS (SELECT *, "                                                           \
	" ARRAY(SELECT attname::text FROM pg_attribute"                                                \
	"  WHERE attrelid = confrelid AND attnum = ANY (confkey)) AS referenced,"                      \
	" ARRAY(SELECT attname::text FROM pg_attribute"                                                \
	"  WHERE attrelid = conrelid AND attnum = ANY (conkey)) AS referencing"                        \
	" FROM pg_constraint WHERE contype = 'f'), "                                                   \
	"family (relid) AS (SELECT to_regclass(name)::oid FROM unnest(ARRAY[%s]) name"                 \
	" UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = relid), "                  \
	"reached (relid, key, changed) AS ("                                                           \
	" SELECT relid, NULL::name, nullif(ARRAY[%s]::text[], '{}') COLLATE \"C\" FROM family"         \
	" UNION SELECT conrelid, coalesce(key, conname),"                                              \
	"  CASE WHEN changed IS NOT NULL OR confdeltype <> 'c' THEN referencing END"                   \
	" FROM reached JOIN keys ON confrelid = relid"                                                 \
	" WHERE CASE WHEN changed IS NULL THEN confdeltype"                                            \
	"  WHEN changed && referenced THEN confupdtype END IN ('c', 'n', 'd')), "                      \
	"touched (relid, key, deleted) AS ("                                                           \
	" SELECT relid, key, changed IS NULL FROM reached WHERE key IS NOT NULL"                       \
	" UNION SELECT inhparent, key, deleted FROM touched JOIN pg_inherits ON inhrelid = relid) "    \
	"SELECT nspname, relname, key, deleted FROM touched JOIN pg_class c ON c.oid = relid"          \
	" JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 4 DESC, 3"

enum
{
	REACHED_SCHEMA,
	REACHED_TABLE,
	REACHED_KEY, /* the first on the way there */
	REACHED_DELETED
};

/* A foreign table whose rows the pass may delete or change without naming them. */
typedef struct Cascade
{
	Oid relid;
	char *cause;
	bool deletes;
} Cascade;

static char *
remote_name(Oid relid)
{
	const List *options = GetForeignTable(relid)->options;

	return quote_qualified_identifier(
		sql_or_else(foreign_option(options, "schema_name"),
					get_namespace_name(get_rel_namespace(relid))),
		sql_or_else(foreign_option(options, "table_name"), get_rel_name(relid)));
}

static char *
reached_sql(const Rule *rule, Oid server)
{
	List *tables = NIL;
	List *columns = NIL;
	ListCell *heap;
	ListCell *cell;

	foreach(heap, heaps_foreign(rule->heaps))
	{
		Oid relid = lfirst_oid(heap);

		if (GetForeignTable(relid)->serverid != server)
			continue;
		tables = lappend(tables, quote_literal_cstr(remote_name(relid)));
		foreach(cell, rule->assignments)
		{
			const char *name = ((Assignment *) lfirst(cell))->column->name;
			const List *options = GetForeignColumnOptions(relid, get_attnum(relid, name));

			columns = lappend(columns, quote_literal_cstr(sql_or_else(
										   foreign_option(options, "column_name"), name)));
		}
	}
	return psprintf(REACHED_SQL, strings_join(tables, ", "), strings_join(columns, ", "));
}

static List *
ask_server(const Rule *rule, const ForeignServer *server)
{
	MemoryContext context = CurrentMemoryContext;
	const UserMapping *mapping = GetUserMapping(GetUserId(), server->serverid);
	char *failure = psprintf("cannot read the foreign keys on server \"%s\"", server->servername);
	List *volatile reached = NIL;

	if (login_is_delegated(mapping))
		return NIL;
	PG_TRY();
	{
		reached = dialog_query(login_create(mapping), reached_sql(rule, server->serverid),
							   LOOKUP_MILLISECONDS);
	}
	PG_CATCH();
	{
		error_rethrow_within(context, failure, "A pass needs a second connection for that.");
	}
	PG_END_TRY();
	return reached;
}

/* The first row of REACHED_SQL that names the table behind this foreign one; or NULL. */
static char **
find_reached(const List *reached, Oid relid)
{
	const char *name = remote_name(relid);
	ListCell *cell;

	foreach(cell, reached)
	{
		char **row = lfirst(cell);

		if (strcmp(name, quote_qualified_identifier(row[REACHED_SCHEMA], row[REACHED_TABLE])) == 0)
			return row;
	}
	return NULL;
}

static List *
cascades_on(const Rule *rule, const ForeignServer *server)
{
	List *reached = ask_server(rule, server);
	Rows *tables =
		catalog_query("SELECT ftrelid FROM pg_foreign_table WHERE ftserver = $1 ORDER BY 1", "o",
					  server->serverid);
	List *cascades = NIL;

	for (int i = 0; i < tables->count && reached != NIL; i++)
	{
		char **row = find_reached(reached, rows_oid(tables, i, 0));
		Cascade *cascade;

		if (row == NULL)
			continue;
		cascade = palloc(sizeof(Cascade));
		cascade->relid = rows_oid(tables, i, 0);
		cascade->cause =
			psprintf("foreign key \"%s\" on server \"%s\"", row[REACHED_KEY], server->servername);
		cascade->deletes = row[REACHED_DELETED][0] == 't';
		cascades = lappend(cascades, cascade);
	}
	return cascades;
}

/* Ask the policy's servers, as its owner.  Refuses a cascade into its own table. */
List *
remote_cascades(const Rule *rule)
{
	List *servers = NIL;
	List *cascades = NIL;
	ListCell *cell;

	foreach(cell, heaps_foreign(rule->heaps))
		servers = list_append_unique_oid(servers, GetForeignTable(lfirst_oid(cell))->serverid);
	foreach(cell, servers)
		cascades = list_concat(cascades, cascades_on(rule, GetForeignServer(lfirst_oid(cell))));
	foreach(cell, cascades)
	{
		const Cascade *cascade = lfirst(cell);

		if (cascade->deletes && list_member_oid(rule->heaps, cascade->relid))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s could delete rows of %s that must stay", cascade->cause,
						   sql_relation(cascade->relid)),
					errdetail("A pass cannot follow a cascade on another server."),
					errhint("Add the policy on the server that has the rows."));
	}
	return cascades;
}

/* Before a batch reads the holds. */
void
remote_cascades_lock(const List *cascades)
{
	List *roots = NIL;
	ListCell *cell;

	foreach(cell, cascades)
		roots = lock_roots(roots, ((Cascade *) lfirst(cell))->relid);
	list_sort(roots, list_oid_cmp);
	lock_against_holds(roots);
}

void
remote_cascades_check(const List *cascades, const List *holds)
{
	ListCell *cell;

	foreach(cell, cascades)
	{
		const Cascade *cascade = lfirst(cell);
		List *covering = holds_on(holds, cascade->relid);

		if (covering != NIL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("%s could %s rows of %s, which is under hold " INT64_FORMAT,
						   cascade->cause, cascade->deletes ? "delete" : "change",
						   sql_relation(cascade->relid), ((Hold *) linitial(covering))->id),
					errdetail("A pass cannot follow a cascade on another server."),
					errhint("Put the policy and the hold on the server that has the rows."));
	}
}
