/*
 * The statements that put stored rows back, exactly or not at all.
 *
 * As in a purge, the AFTER triggers of all tables fire together at the end, so that foreign keys
 * are checked when all rows are there, and cycles need no order.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "exec/change.h"
#include "undo/put_back.h"

#define WRITTEN_ROLES "vu"

/* Some columns of a part that its table still has. */
typedef struct Columns
{
	List *columns; /* of Column */
	List *stored;  /* their values in a row "s" of the part */
} Columns;

/* One statement's work. */
typedef struct Write
{
	const Part *part;
	Columns set;
	Store *wanted;	/* has those values */
	Store *written; /* (heap, tid), if the result is checked */
} Write;

static Columns
columns_in_roles(const Part *part, const char *roles, bool generated)
{
	Columns found = {0};
	ListCell *cell;

	foreach(cell, part->columns)
	{
		Column *column = lfirst(cell);
		int i = foreach_current_index(cell);

		if (column->number == 0 || (column->generated && !generated) ||
			strchr(roles, part->like->roles[i]) == NULL)
			continue;
		found.columns = lappend(found.columns, column);
		found.stored = lappend(found.stored, psprintf("s.v%d", i + 1));
	}
	return found;
}

static bool
has_lost_column(const Part *part, const char *roles)
{
	ListCell *cell;

	foreach(cell, part->columns)
	{
		if (((Column *) lfirst(cell))->number == 0 &&
			strchr(roles, part->like->roles[foreach_current_index(cell)]) != NULL)
			return true;
	}
	return false;
}

static char *
table_sql(const Part *part)
{
	Oid relid = part->like->relid;

	return psprintf("%s%s", get_rel_relkind(relid) == RELKIND_RELATION ? "ONLY " : "",
					sql_relation(relid));
}

static char *
names_sql(const Columns *set)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, set->columns)
		names = lappend(names, unconstify(char *, ((Column *) lfirst(cell))->quoted));
	return names != NIL ? psprintf("(%s)", strings_join(names, ", ")) : "";
}

/* The values as one text, for comparing rows: not every type has an equality operator. */
static char *
row_text_sql(const List *values)
{
	return psprintf("(ROW(%s)::text COLLATE \"C\")", strings_join(values, ", "));
}

static void
refuse_change(const Part *part)
{
	ereport(
		ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
		errmsg("a trigger or rule skips or alters rows of %s", sql_relation(part->like->relid)));
}

static void
run_write(Write *write, Statement *statement, const char *sql, bool checked)
{
	int64 count;

	statement->defers_triggers = true;
	if (checked)
		write->written = statement_store(
			statement, psprintf("%s RETURNING t.tableoid AS heap, t.ctid AS tid", sql));
	count = checked ? write->written->count : (int64) statement_run(statement, sql, NULL, NULL);
	if (count != write->wanted->count)
		refuse_change(write->part);
}

static void
insert_rows(Write *write, Store *rows, bool checked)
{
	Statement *statement = statement_create();

	write->set = columns_in_roles(write->part, WRITTEN_ROLES, false);
	write->wanted = rows;
	run_write(write, statement,
			  psprintf("INSERT INTO %s AS t %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s s",
					   sql_relation(write->part->like->relid), names_sql(&write->set),
					   strings_join(write->set.stored, ", "), statement_source(statement, rows)),
			  checked);
}

/*
 * Pair each stored reference with the ctid of a row that still has the value which the purge set.
 * If the table has no unique key, identical rows are paired one to one with identical references.
 */
static Store *
find_referrers(const Part *part, Store *references)
{
	Statement *statement = statement_create();
	const char *source = statement_source(statement, references);
	Columns key = columns_in_roles(part, "k", true);
	Columns likeness = columns_in_roles(part, "in", true);
	char *ours = row_text_sql(columns_sql("t", likeness.columns));
	char *theirs = row_text_sql(likeness.stored);
	char *match = psprintf("%s = %s", ours, theirs);
	ListCell *column;
	ListCell *value;

	forboth(column, key.columns, value, key.stored)
		match = sql_and(match, column_equals_sql(lfirst(column), column_sql("t", lfirst(column)),
												 lfirst(value)));
	if (key.columns != NIL)
		return statement_store(
			statement, psprintf("SELECT DISTINCT ON (1, 2) t.tableoid AS heap, t.ctid AS tid, s.* "
								"FROM %s s JOIN %s t ON %s ORDER BY 1, 2, s.n",
								source, table_sql(part), match));
	return statement_store(
		statement,
		psprintf(
			"SELECT t.heap, t.tid, s.* FROM (SELECT *, %s AS likeness, row_number() OVER "
			"(PARTITION BY %s) AS twin FROM %s s) s JOIN (SELECT t.tableoid AS heap, t.ctid AS "
			"tid, %s AS likeness, row_number() OVER (PARTITION BY %s) AS twin FROM %s t WHERE "
			"EXISTS (SELECT FROM %s s WHERE %s)) t USING (likeness, twin)",
			theirs, theirs, source, ours, ours, table_sql(part), source, match));
}

/*
 * Put back the references that SET NULL or SET DEFAULT replaced.  A row that has since been
 * deleted, or given another reference, is left alone.
 */
static void
update_references(Write *write, Store *references, bool checked)
{
	Statement *statement = statement_create();

	write->set = columns_in_roles(write->part, "o", false);
	if (write->set.columns == NIL || has_lost_column(write->part, "k"))
		return;
	write->wanted = find_referrers(write->part, references);
	statement->access = ACCESS_TID;
	run_write(
		write, statement,
		psprintf(
			"UPDATE %s t SET %s = ROW(%s) FROM %s s WHERE t.ctid = s.tid AND t.tableoid = s.heap",
			table_sql(write->part), names_sql(&write->set), strings_join(write->set.stored, ", "),
			statement_source(statement, write->wanted)),
		checked);
}

/* "column" has the row's number in the group. */
static void
set_unmatched(const UndoGroup *group, Store *references, int column, bool unmatched)
{
	for (store_rewind(references); store_next(references);)
		group->unmatched[DatumGetInt32(references->row->tts_values[column])] = unmatched;
}

/* Once all triggers have fired, fail unless the written rows still have the stored values. */
static void
check_write(const Write *write)
{
	Statement *statement = statement_create();

	statement->access = ACCESS_TID;
	if (statement_run(statement,
					  psprintf("SELECT %s FROM %s s EXCEPT ALL SELECT %s FROM (SELECT heap, "
							   "currtid2(heap::regclass::text, tid) AS tid FROM %s OFFSET 0) w "
							   "JOIN %s t ON t.ctid = w.tid AND t.tableoid = w.heap LIMIT 1",
							   row_text_sql(write->set.stored),
							   statement_source(statement, write->wanted),
							   row_text_sql(columns_sql("t", write->set.columns)),
							   statement_source(statement, write->written), table_sql(write->part)),
					  NULL, NULL) > 0)
		refuse_change(write->part);
}

/* Write and check the parts that have rows, or those that have references. */
static void
write_parts(PutBack *put, bool references)
{
	int count = list_length(put->group->parts);
	Write *writes = palloc0(sizeof(Write) * count);
	StoreMark mark = store_mark();
	RoleSwitch role;

	AfterTriggerBeginQuery();
	for (int i = 0; i < count; i++)
	{
		const Part *part = writes[i].part = list_nth(put->group->parts, i);

		if (chunk_has_references(part->like) != references || put->rows[i]->count == 0)
			continue;
		group_enter(put->group, part->like->relid, &role);
		(references ? update_references : insert_rows)(&writes[i], put->rows[i], put->checked);
		role_leave(&role);
		if (writes[i].wanted != NULL && references)
		{
			set_unmatched(put->group, put->rows[i], 0, true);
			set_unmatched(put->group, writes[i].wanted, 2, false);
		}
		put->written[i] = writes[i].wanted != NULL ? writes[i].wanted->count : 0;
	}
	change_fire_triggers();
	for (int i = 0; i < count; i++)
	{
		if (writes[i].written == NULL)
			continue;
		group_enter(put->group, writes[i].part->like->relid, &role);
		check_write(&writes[i]);
		role_leave(&role);
	}
	store_close_since(mark);
}

/*
 * Put the rows of a PutBack back, and fail if any would not be as it was.  Run this through
 * attempt().  The rows are checked before the references are written, since a row may have lost a
 * reference before it was purged itself.
 */
void
put_back(void *arg)
{
	write_parts(arg, false);
	write_parts(arg, true);
}
