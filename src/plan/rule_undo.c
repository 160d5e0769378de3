/*
 * What undo_for asks of a rule's tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/leaves.h"
#include "plan/rule_undo.h"

/*
 * The tables into which a restore inserts this table's rows.  A partitioned table routes them
 * itself; with inheritance, each member of the family gets its own rows back.
 */
List *
undo_homes_of(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? list_make1_oid(relid)
															   : relation_family(relid);
}

static void
check_table(const Table *table)
{
	List *foreign = heaps_foreign(relation_heaps(table->relid));
	ListCell *cell;

	if (foreign != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("undo_for cannot keep the rows of foreign table %s",
					   sql_relation(linitial_oid(foreign))),
				errhint("Add the policy on the server that has the rows."));
	foreach(cell, undo_homes_of(table->relid))
	{
		if (list_length(columns_of(lfirst_oid(cell))) > list_length(columns_of(table->relid)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("undo_for cannot keep the columns that %s has beyond those of %s",
						   sql_relation(lfirst_oid(cell)), table->name),
					errhint("Give each of the inheriting tables a policy of its own."));
	}
}

/* Refuse a purge that would remove something which the store cannot give back. */
void
undo_check_rule(const Rule *rule)
{
	ListCell *cell;

	if (!policy_has(rule->policy, OPT_UNDO_FOR))
		return;
	if (period_equal(policy_period(rule->policy, OPT_UNDO_FOR), &(Interval){0}))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("undo_for must be more than zero"),
				errhint("To keep nothing, leave it out, or alter with reset => 'undo_for'."));
	if (leaves_are_detached(rule))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("undo_for cannot be combined with leaves => 'detach'"),
				errhint("A detached leaf keeps its rows, and can be attached again."));
	foreach(cell, rule->graph->tables)
	{
		const Table *table = lfirst(cell);

		if (!table->terminal && (table->number <= rule->graph->related_count || table->followed))
			check_table(table);
	}
	foreach(cell, rule->graph->keys)
	{
		const Link *key = lfirst(cell);

		if (key->parent->terminal && link_writes(key) && key->effect != FKCONSTR_ACTION_CASCADE)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"undo_for cannot keep what the ON UPDATE action of foreign key \"%s\" replaces",
					key->key->name),
				errhint("Declare %s with retention_add_related().", key->parent->name));
	}
}

/*
 * SQL for the column's default, cast to its base type.  That is a typed NULL if the default is not
 * "wanted", does not exist, or is volatile.
 */
char *
column_default_sql(Oid relid, const Column *column, bool wanted)
{
	Relation table = table_open(relid, AccessShareLock);
	Node *value = wanted && !column->generated ? build_column_default(table, column->number) : NULL;
	int32 typmod = column->typmod;
	Oid base = getBaseTypeAndTypmod(column->type, &typmod);

	table_close(table, NoLock);
	return psprintf("CAST(%s AS %s)",
					value != NULL && !contain_volatile_functions(value)
						? expression_deparse(value, relid, true)
						: "NULL",
					sql_type(base, typmod));
}
