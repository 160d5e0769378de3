/*
 * Deleting the rows that an erasure has found and locked, and applying when_kept.
 *
 * All tables change as in one batch, so keys are checked when all rows have gone.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/change.h"
#include "erase/erasure.h"

/* The rows that have this fate: an array of sets, indexed by Place.number. */
static RowSet *
rows_with_fate(const Erasure *erasure, Fate fate)
{
	RowSet *sets = palloc0(sizeof(RowSet) * list_length(erasure->places));
	HASH_SEQ_STATUS scan;
	const Found *row;

	hash_seq_init(&scan, erasure->found);
	while ((row = hash_seq_search(&scan)) != NULL)
	{
		if (row->key.use == ROW_DELETED && receipt_fate(erasure, row) == fate)
			row_set_add(&sets[row->place->number],
						&(RowId){row->key.heap, row->version, row->key.tid, 0}, 0);
	}
	return sets;
}

/*
 * The current versions of the rows that still exist.  Triggers and foreign keys may have updated or
 * deleted some since they were found.
 */
static RowSet
rows_left(RowSet *rows)
{
	(void) row_set_follow_updates(rows);
	return row_set_filter(rows, true);
}

static RowsSql
rows_sql(const Erasure *erasure, const Place *place, Statement *statement, RowSet *rows)
{
	Table table = {.relid = place->relid, .name = sql_relation(place->relid)};
	RowsSql sql = row_set_sql(statement, rows, erasure->rule, &table);

	/* The graph does not know a move_to table's statement triggers. */
	if (place->kind == PLACE_MOVED)
		sql.table = table.name;
	return sql;
}

/*
 * Fail because fewer rows were changed than were found.  The receipt must never report a row as
 * erased while it is still there.
 */
static void
refuse_skipped(const Place *place, const char *verb)
{
	List *labels = NIL;
	ListCell *cell;

	foreach(cell, user_code_on(relation_family(place->relid), false))
	{
		if (((UserCode *) lfirst(cell))->may_skip)
			labels = lappend(labels, ((UserCode *) lfirst(cell))->label);
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s keeps rows of %s from being %s",
				   labels != NIL ? strings_join(labels, " or ") : "row security",
				   sql_relation(place->relid), verb),
			errdetail("Nothing was erased."),
			errhint("Let it pass these rows, or place a hold on them."));
}

/*
 * Become the owner of a table that only a cascade reaches, as the server does for a foreign key.
 * Returns true if the caller must call role_leave().
 */
static bool
enter_owner(const Place *place, RoleSwitch *role)
{
	if (place->table->number == 0 || place->table->related != NULL ||
		relation_owner(place->relid) == GetUserId())
		return false;
	role_enter(role, relation_owner(place->relid), NULL, NULL);
	return true;
}

static void
list_rows(const Erasure *erasure, Change *change, const Place *place, RowSet *rows)
{
	Statement *statement = row_set_statement(NULL);
	RowsSql sql = rows_sql(erasure, place, statement, rows);
	RoleSwitch role;
	bool other = enter_owner(place, &role);

	change_list_rows(change, place->table, statement, &sql);
	if (other)
		role_leave(&role);
}

static void
delete_rows(const Erasure *erasure, Change *change, const Place *place, RowSet *found)
{
	RowSet rows = rows_left(found);
	Statement *statement = row_set_statement(NULL);
	RowsSql sql;
	RoleSwitch role;
	bool other;
	int64 deleted;

	if (rows.count == 0)
		return;
	sql = rows_sql(erasure, place, statement, &rows);
	statement->defers_triggers = true;
	other = enter_owner(place, &role);
	if (place->kind == PLACE_LIVE)
		deleted = change_rows(change, place->table, statement, &sql);
	else
		deleted = (int64) statement_run(
			statement, erase_action.change_sql(erasure->rule, place->table, &sql), NULL, NULL);
	if (other)
		role_leave(&role);
	if (deleted != rows.count)
		refuse_skipped(place, "deleted");
}

static void
anonymise_rows(const Erasure *erasure, const Place *place, RowSet *found)
{
	RowSet rows = rows_left(found);
	Statement *statement = row_set_statement(NULL);
	List *items = NIL;
	RowsSql sql;
	ListCell *cell;

	if (rows.count == 0)
		return;
	sql = rows_sql(erasure, place, statement, &rows);
	foreach(cell, erasure->assignments)
	{
		const Assignment *assignment = lfirst(cell);

		items =
			lappend(items, psprintf("%s = %s", assignment->column->quoted, assignment->value->sql));
	}
	if (statement_run(statement,
					  psprintf("UPDATE %s t SET %s WHERE %s", sql_relation(place->relid),
							   strings_join(items, ", "), sql.condition),
					  NULL, NULL) != (uint64) rows.count)
		refuse_skipped(place, "anonymised");
}

/*
 * Delete and anonymise the rows that were found.  Children are deleted first, so that a parent's
 * trigger which deletes them itself finds none.
 */
void
remove_rows(Erasure *erasure)
{
	RowSet *going = rows_with_fate(erasure, FATE_ERASE);
	RowSet *anonymised = rows_with_fate(erasure, FATE_ANONYMISE);
	Change *change = change_begin(erasure->rule, 1);
	const Graph *graph = erasure->rule->graph;

	for (int i = 0; change_lists_rows_first(graph) && i < list_length(graph->tables); i++)
	{
		if (going[i].count > 0)
			list_rows(erasure, change, list_nth(erasure->places, i), &going[i]);
	}
	for (int i = list_length(erasure->places) - 1; i >= 0; i--)
		delete_rows(erasure, change, list_nth(erasure->places, i), &going[i]);
	change_finish(change);
	if (change->total_rows > 0)
		elog(ERROR, "a foreign key took rows that the erasure had not found");
	for (int i = 0; i < list_length(erasure->places); i++)
		anonymise_rows(erasure, list_nth(erasure->places, i), &anonymised[i]);
}
