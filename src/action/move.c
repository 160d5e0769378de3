/*
 * The action "move": deleting rows, and inserting them into another table.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "action/move.h"
#include "action/purge.h"
#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/rule.h"

/*
 * The digits that a numeric or a time keeps after the point; PG_INT32_MAX where there is no limit.
 */
static int
scale_of(Oid type, int32 typmod)
{
	if (type == NUMERICOID && typmod >= 0)
		return (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024; /* 11 bits, with a sign */
	if (type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == TIMEOID || type == TIMETZOID)
		return typmod >= 0 ? typmod : MAX_TIMESTAMP_PRECISION;
	return type == INT2OID || type == INT4OID || type == INT8OID ? 0 : PG_INT32_MAX;
}

/*
 * Can a cast between these numeric types lose digits?  Overflow does not count, since it fails the
 * cast.
 */
static bool
number_loses(Oid from, Oid to)
{
	if (to == FLOAT4OID)
		return from != FLOAT4OID && from != INT2OID;
	if (to == FLOAT8OID)
		return from == INT8OID || from == NUMERICOID;
	if (to == MONEYOID)
		return from == NUMERICOID;
	return to == NUMERICOID && (from == FLOAT4OID || from == FLOAT8OID);
}

/* Would assigning a value of one type to the other change it without a word? */
static bool
cast_loses(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	from = getBaseTypeAndTypmod(from, &from_typmod);
	to = getBaseTypeAndTypmod(to, &to_typmod);
	if (type_is_array(from) && type_is_array(to))
		return cast_loses(get_element_type(from), from_typmod, get_element_type(to), to_typmod);
	if (TypeCategory(from) == TypeCategory(to) && from != DATEOID &&
		scale_of(to, to_typmod) < scale_of(from, from_typmod))
		return true;
	if (from == to)
		return to == INTERVALOID && to_typmod >= 0 && to_typmod != from_typmod;
	return number_loses(from, to) || to == DATEOID || to == TIMEOID ||
		   (to == TIMETZOID && from != TIMEOID) || to == NAMEOID || to == CHAROID || to == CIDROID;
}

/* The base type of a type, or of its elements if it is an array. */
static Oid
base_element_type(Oid type, int32 *typmod)
{
	type = getBaseTypeAndTypmod(type, typmod);
	return type_is_array(type) ? base_element_type(get_element_type(type), typmod) : type;
}

/*
 * Would a timestamptz be stored as a local time of a zone other than UTC?  That does not say which
 * zone it is in, and an hour of local times comes twice each autumn.
 */
static bool
loses_offset(const Column *from, const Column *to)
{
	long offset;

	return base_element_type(from->type, &(int32){-1}) == TIMESTAMPTZOID &&
		   base_element_type(to->type, &(int32){-1}) == TIMESTAMPOID &&
		   !(pg_get_timezone_offset(session_timezone, &offset) && offset == 0);
}

static void
check_zone(const Table *table, const Column *from, const Column *to)
{
	if (loses_offset(from, to))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"column \"%s\" of move_to table %s is a timestamp without time zone, so it would lose the offset of %s",
				to->name, table->move_to, pg_get_timezone_name(session_timezone)),
			errhint("Make it a timestamptz, or give the policy time_zone => 'UTC'."));
}

/* The colons of JSON text that are outside its strings: one for each member of an object. */
static char *
json_colons_sql(const char *value, bool is_array)
{
	return psprintf("regexp_replace(%s COLLATE \"C\", %s, '', 'g')",
					psprintf(is_array ? "array_to_string(%s, ' ')" : "%s::text", value),
					quote_literal_cstr("\"(?:[^\"\\\\]|\\\\.)*\"|[^\":]+"));
}

/*
 * A condition for a row "r" whose value the server would change without an error; NULL if there can
 * be none.  It cuts blanks off a text that is too long, keeps only the last of duplicate keys in
 * jsonb, and shifts a local time that the zone has skipped.
 */
static char *
is_changed_sql(const Column *from, const Column *to)
{
	int32 typmod = to->typmod;
	Oid type = base_element_type(to->type, &typmod);
	Oid from_type = base_element_type(from->type, &(int32){-1});
	bool is_array = type_is_array(getBaseType(to->type));
	const char *array = is_array ? "[]" : "";
	char *value = column_sql("r", from);
	char *text = psprintf("%s::text%s COLLATE \"C\"", value, array);

	if (from_type == JSONOID && type == JSONBOID)
		return psprintf("%s <> %s", json_colons_sql(value, is_array),
						json_colons_sql(psprintf("%s::jsonb%s", value, array), is_array));
	if (from_type == TIMESTAMPOID && type == TIMESTAMPTZOID)
		return psprintf("%s::timestamp%s <> %s::timestamptz%s::timestamp%s", value, array, value,
						array, array);
	if ((type != VARCHAROID && type != BPCHAROID) || typmod < 0 ||
		(from->type == to->type && from->typmod == to->typmod))
		return NULL;
	return psprintf("%s <> (%s)::%s%s::text%s", text, text, format_type_with_typemod(type, typmod),
					array, array);
}

/* Could storing some value of one column in the other change it without an error? */
bool
move_may_change(const Column *from, const Column *to)
{
	return cast_loses(from->type, from->typmod, to->type, to->typmod) || loses_offset(from, to) ||
		   is_changed_sql(from, to) != NULL;
}

static Column *
target_column(const Table *table, Oid target, const Column *column)
{
	Column *found = column_by_name(target, column->name);

	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("move_to table %s lacks column \"%s\" of %s", table->move_to, column->name,
					   table->name),
				errhint("ALTER TABLE %s ADD COLUMN %s %s;", table->move_to, column->quoted,
						format_type_with_typemod(column->type, column->typmod)));
	if (!can_coerce_type(1, &column->type, &found->type, COERCION_ASSIGNMENT) ||
		cast_loses(column->type, column->typmod, found->type, found->typmod))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of move_to table %s has type %s, which cannot hold %s",
					   column->name, table->move_to,
					   format_type_with_typemod(found->type, found->typmod),
					   format_type_with_typemod(column->type, column->typmod)),
				errhint("Give the two columns the same type."));
	check_zone(table, column, found);
	return found;
}

/*
 * Refuse an inheritance child that has columns of its own.  Its rows are read through the parent,
 * so those values would be lost.
 */
static void
check_children(const Table *table)
{
	ListCell *heap;
	ListCell *cell;

	if (get_rel_relkind(table->relid) == RELKIND_PARTITIONED_TABLE)
		return;
	foreach(heap, relation_heaps(table->relid))
	{
		foreach(cell, columns_of(lfirst_oid(heap)))
		{
			const char *name = ((Column *) lfirst(cell))->name;

			if (column_by_name(table->relid, name) == NULL)
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("move_to would lose column \"%s\" of %s, which inherits from %s",
							   name, sql_relation(lfirst_oid(heap)), table->name),
						errhint("Give each inheritance child a policy of its own."));
		}
	}
}

/*
 * Refuse a trigger that unlinks large objects, since the moved rows would point to ones that are
 * gone.
 */
static void
check_large_objects(const Table *table)
{
	Rows *triggers = catalog_query(
		"SELECT tgname, tgrelid FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid "
		"WHERE tgrelid = ANY ($1) AND tgtype & 8 <> 0 AND tgenabled IN ('O', 'A') AND "
		"prosrc ~* '\\m(lo_manage|lo_unlink)\\M' ORDER BY 2, 1",
		"O", relation_family(table->relid));

	if (triggers->count > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"trigger \"%s\" on %s would unlink the large objects of the rows that move_to keeps",
				rows_text(triggers, 0, 0), sql_relation(rows_oid(triggers, 0, 1))),
			errhint("Drop the trigger, and free unused large objects with vacuumlo."));
}

static Oid
find_heap(Oid relid, char persistence)
{
	ListCell *cell;

	foreach(cell, relation_heaps(relid))
	{
		if (get_rel_persistence(lfirst_oid(cell)) == persistence)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/*
 * Refuse an unlogged target, unless the source is unlogged too.  "what" describes the target, and
 * "name" is its name in SQL.
 */
void
move_refuse_unlogged(const Table *table, const char *what, const char *name)
{
	if (OidIsValid(find_heap(table->relid, RELPERSISTENCE_PERMANENT)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s is unlogged, so a crash would lose the rows that move_to takes from %s",
					   what, table->name),
				errhint("ALTER TABLE %s SET LOGGED;", name));
}

static void
check_durable(const Table *table, Oid target)
{
	Oid unlogged = find_heap(target, RELPERSISTENCE_UNLOGGED);

	if (OidIsValid(unlogged))
		move_refuse_unlogged(table, sql_relation(unlogged), sql_relation(unlogged));
}

static void
check_apart(const Graph *graph, const Table *table, Oid target)
{
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		const Table *source = lfirst(cell);

		if ((source->number == 0 || source->related != NULL) &&
			(list_member_oid(relation_family(source->relid), target) ||
			 (get_rel_relkind(target) == RELKIND_PARTITIONED_TABLE &&
			  list_member_oid(relation_ancestors(source->relid), target))))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("move_to table %s would put the rows back into %s", table->move_to,
						   source->name),
					errhint("Move to a separate table."));
	}
}

static void
bind_target(Graph *graph, Table *table, Oid target)
{
	ListCell *cell;

	if (get_rel_name(target) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the move_to table of %s no longer exists", table->name));
	relation_require_table(target, "move_to");
	table->move_to = sql_relation(target);
	check_apart(graph, table, target);
	check_durable(table, target);
	check_children(table);
	check_large_objects(table);
	foreach(cell, columns_of(table->relid))
	{
		const Column *column = lfirst(cell);
		const Column *found = target_column(table, target, column);
		char *is_changed = is_changed_sql(column, found);

		if (is_changed != NULL)
			table->move_cuts =
				lappend(table->move_cuts,
						psprintf("WHEN %s THEN %s", is_changed, quote_literal_cstr(column->name)));
		if (!found->generated)
			table->move_columns = lappend(table->move_columns, pstrdup(column->quoted));
		else if (!column->generated)
			ereport(
				ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg(
					"column \"%s\" of move_to table %s is generated, so its values would be lost",
					column->name, table->move_to));
	}
	graph->target_is_foreign |= heaps_foreign(relation_heaps(target)) != NIL;
	graph->written = list_append_unique_oid(graph->written, target);
}

static void
bind_targets(Rule *rule, Graph *graph)
{
	ListCell *cell;

	bind_target(graph, graph_root(graph),
				DatumGetObjectId(rule->policy->options[OPT_MOVE_TO].value));
	foreach(cell, graph->tables)
	{
		Table *table = lfirst(cell);

		if (table->related != NULL && table->related->moves)
			bind_target(graph, table, table->related->move_to);
	}
}

/* The OIDs of the tables whose rows a move would delete without having been told to. */
List *
move_unsettled_tables(const Rule *rule)
{
	List *unsettled = list_copy(rule->graph->cascading);
	ListCell *cell;

	if (!rule->policy->action->copies)
		return NIL;
	foreach(cell, rule->graph->tables)
	{
		const Related *related = ((Table *) lfirst(cell))->related;

		if (related != NULL && !related->moves && !related->discard)
			unsettled = lappend_oid(unsettled, related->relid);
	}
	return unsettled;
}

static void
require_targets(const Rule *rule)
{
	List *unsettled = move_unsettled_tables(rule);

	if (unsettled != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("moving rows of %s would delete rows of %s, which has no move_to",
					   rule->table, sql_relation(linitial_oid(unsettled))),
				errhint("Call retention_add_related(%s, %s) with move_to, or with discard => true.",
						quote_literal_cstr(rule->policy->name),
						quote_literal_cstr(sql_relation(linitial_oid(unsettled)))));
}

static bool
is_chosen(const Policy *policy)
{
	return policy_has(policy, OPT_MOVE_TO);
}

static char *
describe(const Policy *policy)
{
	return psprintf("to %s",
					sql_relation_or_none(DatumGetObjectId(policy->options[OPT_MOVE_TO].value)));
}

/* Not from a shard: a crash between its commit and the local one would lose the rows. */
const Action move_action = {
	.name = "move",
	.verb = "moves",
	.paths = PATH_SWEEP | PATH_BATCH,
	.copies = true,
	.is_chosen = is_chosen,
	.bind_graph = bind_targets,
	.check_pass = require_targets,
	.change_sql = purge_sql,
	.describe = describe,
};
