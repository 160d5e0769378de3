/*
 * Making sure that another server keeps moved rows as they are.
 *
 * A move is bound against what a foreign table declares, but its server may store other types.
 * Built-in types have the same OIDs everywhere, so those can be compared.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "action/move.h"
#include "action/move_casts.h"
#include "base/login.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/shard/remote_query.h"
#include "exec/shard/remote_target.h"

/* Rows (place in "columns", type, typmod, is unlogged).  A domain counts as its base type. */
static Rows *
read_stored_types(Oid heap, const List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(
			names, quote_literal_cstr(remote_column_name(heap, ((Column *) lfirst(cell))->name)));
	return remote_query(
		heap, list_make4_oid(INT4OID, OIDOID, INT4OID, BOOLOID),
		psprintf("SELECT place - 1, CASE typtype WHEN 'd' THEN typbasetype ELSE t.oid END, "
				 "CASE typtype WHEN 'd' THEN typtypmod ELSE atttypmod END, relpersistence = 'u' "
				 "FROM unnest(ARRAY[%s]::name[]) WITH ORDINALITY n (name, place) "
				 "JOIN pg_attribute ON attname = name JOIN pg_type t ON t.oid = atttypid "
				 "JOIN pg_class c ON c.oid = attrelid WHERE attrelid = to_regclass(%s) ORDER BY 1",
				 strings_join(names, ", "), quote_literal_cstr(remote_table_name(heap))));
}

static void
check_column(const Table *table, Oid heap, const Column *from, Oid type, int32 typmod)
{
	Column stored = *column_by_name(heap, from->name);

	if (type >= FirstGenbkiObjectId || !get_typisdefined(type) ||
		(getBaseTypeAndTypmod(stored.type, &stored.typmod) == type && stored.typmod == typmod))
		return;
	stored.type = type;
	stored.typmod = typmod;
	if (move_may_change(from, &stored))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("the server of %s stores column \"%s\" as %s, which could change values of %s",
				   sql_relation(heap), from->name, format_type_with_typemod(type, typmod),
				   table->name),
			errhint("Give the column the same type in the foreign table and on its server."));
}

static void
check_heap(const Table *table, Oid heap)
{
	List *columns = columns_of(table->relid);
	Rows *stored = columns != NIL ? read_stored_types(heap, columns) : &(Rows){0};

	for (int i = 0; i < stored->count; i++)
		check_column(table, heap, list_nth(columns, (int) rows_int(stored, i, 0)),
					 rows_oid(stored, i, 1), (int32) rows_int(stored, i, 2));
	if (stored->count > 0 && rows_bool(stored, 0, 3))
		move_refuse_unlogged(table, psprintf("the table behind %s", sql_relation(heap)),
							 remote_table_name(heap));
}

/*
 * Fail if a move's foreign target would change values, or is unlogged.  Call it after
 * remote_reach().
 */
void
remote_check_targets(const Rule *rule)
{
	ListCell *cell;
	ListCell *heap;

	foreach(cell, rule->graph->target_is_foreign ? rule->graph->tables : NIL)
	{
		const Table *table = lfirst(cell);
		Oid target;

		if (table->move_to == NULL)
			continue;
		target = table->number == 0 ? DatumGetObjectId(rule->policy->options[OPT_MOVE_TO].value)
									: table->related->move_to;
		foreach(heap, heaps_foreign(relation_heaps(target)))
			check_heap(table, lfirst_oid(heap));
	}
}
