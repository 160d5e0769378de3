/*
 * An UndoGroup: the stored rows of one batch, read back into the columns that their tables have
 * now.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/undo_format.h"
#include "plan/leaves.h"
#include "plan/rule_undo.h"
#include "undo/group.h"

typedef struct Reading
{
	UndoGroup *group;
	Part *part;
	MemoryContext context; /* the group's */
	bool wary;			   /* some value cannot be read, so each is tried by itself */
	ValueReader *readers;
	StoredValue *stored;
	Datum *values;
	bool *nulls;
	int from; /* the columns to read */
	int to;
} Reading;

static bool
same_strings(const List *a, const List *b)
{
	return list_length(a) == list_length(b) &&
		   strcmp(strings_join(a, "\x1f"), strings_join(b, "\x1f")) == 0;
}

static bool
are_alike(const Chunk *a, const Chunk *b)
{
	return a->relid == b->relid && a->number == b->number && a->encoding == b->encoding &&
		   strcmp(a->roles, b->roles) == 0 && same_strings(a->columns, b->columns) &&
		   same_strings(a->forms, b->forms) && same_strings(a->links, b->links);
}

/*
 * The table's column of this name.  A dropped column gets a stand-in, because a link may still need
 * its stored values.
 */
static Column *
column_now(Oid relid, const char *name, const char *form)
{
	Column *column = column_by_name(relid, name);

	if (column != NULL)
		return column;
	column = palloc0(sizeof(Column));
	column->name = "";
	column->type = format_type_of_form(form);
	column->typmod = -1;
	column->collation = get_typcollation(column->type);
	return column;
}

static Part *
part_for(UndoGroup *group, const Chunk *chunk)
{
	Part *part;
	ListCell *cell;
	ListCell *form;

	foreach(cell, group->parts)
	{
		if (are_alike(((Part *) lfirst(cell))->like, chunk))
			return lfirst(cell);
	}
	part = palloc0(sizeof(Part));
	part->like = chunk;
	relation_lock(chunk->relid, AccessShareLock);
	forboth(cell, chunk->columns, form, chunk->forms)
		part->columns =
			lappend(part->columns, column_now(chunk->relid, lfirst(cell), lfirst(form)));
	group->parts = lappend(group->parts, part);
	return part;
}

/* Make a group of the chunks, and number their rows.  No values are read yet. */
UndoGroup *
group_open(List *chunks, Surroundings surroundings)
{
	UndoGroup *group = palloc0(sizeof(UndoGroup));
	ListCell *cell;
	ListCell *chunk;

	group->surroundings = surroundings;
	foreach(cell, chunks)
	{
		Part *part = part_for(group, lfirst(cell));

		part->chunks = lappend(part->chunks, lfirst(cell));
	}
	foreach(cell, group->parts)
	{
		Part *part = lfirst(cell);

		part->first = group->count;
		foreach(chunk, part->chunks)
		{
			((Chunk *) lfirst(chunk))->first = group->count;
			if (((Chunk *) lfirst(chunk))->count > PG_INT32_MAX - group->count)
				ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("too many rows were purged together to be read back"));
			group->count += ((Chunk *) lfirst(chunk))->count;
		}
		part->end = group->count;
	}
	group->unreadable = palloc_extended(group->count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	group->unmatched = palloc_extended(group->count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	group->taken = palloc_extended(group->count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	return group;
}

/* Act as the table's owner, since its domains, defaults and triggers run that role's code. */
void
group_enter(const UndoGroup *group, Oid relid, RoleSwitch *role)
{
	role_enter(role, relation_owner(relid), group->surroundings.search_path,
			   group->surroundings.time_zone);
}

static void
read_values(void *arg)
{
	Reading *reading = arg;

	for (int i = reading->from; i < reading->to; i++)
	{
		reading->values[i + 1] = format_read(&reading->readers[i], reading->stored[i]);
		reading->nulls[i + 1] = reading->stored[i].bytes == NULL;
	}
}

static void
read_each_value(Reading *reading, int row)
{
	UndoGroup *group = reading->group;

	for (int i = 0; i < list_length(reading->part->columns); i++)
	{
		ErrorData *error;

		reading->from = i;
		reading->to = i + 1;
		if ((error = attempt(read_values, reading)) == NULL)
			continue;
		reading->nulls[i + 1] = group->unreadable[row] = true;
		if (group->why_unreadable == NULL)
			group->why_unreadable = MemoryContextStrdup(reading->context, error_text(error));
	}
}

static void
read_chunk(Reading *reading, const Chunk *chunk)
{
	StringInfoData data = chunk_data(chunk);
	int width = list_length(chunk->columns);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention undo row", ALLOCSET_DEFAULT_SIZES);

	MemoryContextSwitchTo(scratch);
	for (int row = chunk->first; row < chunk->first + chunk->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < width; i++)
			reading->stored[i] = format_next(&data);
		reading->from = 0;
		reading->to = width;
		if (!reading->wary)
			read_values(reading);
		else if (attempt(read_values, reading) != NULL)
			read_each_value(reading, row);
		reading->values[0] = Int32GetDatum(row);
		store_put(reading->part->rows, reading->values, reading->nulls);
		MemoryContextReset(scratch);
	}
}

static void
read_chunks(void *arg)
{
	Reading *reading = arg;
	MemoryContext scratch =
		AllocSetContextCreate(reading->context, "retention undo chunk", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach(cell, reading->part->chunks)
	{
		MemoryContextSwitchTo(scratch);
		read_chunk(reading, lfirst(cell));
		MemoryContextSwitchTo(reading->context);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
}

static TupleDesc
describe_part(const Part *part)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(part->columns) + 1);
	ListCell *cell;

	TupleDescInitEntry(desc, 1, "n", INT4OID, -1, 0);
	foreach(cell, part->columns)
	{
		const Column *column = lfirst(cell);
		AttrNumber number = (AttrNumber) (foreach_current_index(cell) + 2);

		TupleDescInitEntry(desc, number, psprintf("v%d", number - 1), column->type, column->typmod,
						   0);
		TupleDescInitEntryCollation(desc, number, column->collation);
	}
	return desc;
}

/* Fill part->rows. */
void
group_read(UndoGroup *group, Part *part)
{
	int width = list_length(part->columns);
	Reading reading = {.group = group,
					   .part = part,
					   .context = CurrentMemoryContext,
					   .readers = palloc(sizeof(ValueReader) * width),
					   .stored = palloc(sizeof(StoredValue) * width),
					   .values = palloc0(sizeof(Datum) * (width + 1)),
					   .nulls = palloc0(sizeof(bool) * (width + 1))};
	RoleSwitch role;

	for (int i = 0; i < width; i++)
		format_begin_reading(&reading.readers[i], list_nth(part->like->forms, i),
							 part->like->encoding, list_nth(part->columns, i));
	part->rows = store_open(describe_part(part));
	group_enter(group, part->like->relid, &role);
	format_fix_settings();
	if (attempt_unless_locked(read_chunks, &reading) != NULL)
	{
		store_clear(part->rows);
		reading.wary = true;
		read_chunks(&reading);
	}
	role_leave(&role);
}

void
group_read_all(UndoGroup *group)
{
	ListCell *cell;

	foreach(cell, group->parts)
		group_read(group, lfirst(cell));
}

/*
 * Rewrite the chunk without its taken rows.  The other rows' bytes are copied as they are, and not
 * encoded again, so that a column's changed type cannot damage them.
 */
static void
remove_from_chunk(const UndoGroup *group, const Chunk *chunk)
{
	const bool *taken = group->taken + chunk->first;
	StringInfoData data;
	StringInfoData rest;
	int left = 0;

	for (int row = 0; row < chunk->count; row++)
		left += !taken[row];
	if (left == chunk->count)
		return;
	if (left == 0)
	{
		chunk_delete(chunk);
		return;
	}
	data = chunk_data(chunk);
	initStringInfo(&rest);
	for (int row = 0; row < chunk->count; row++)
	{
		int start = data.cursor;

		for (int i = 0; i < list_length(chunk->columns); i++)
			(void) format_next(&data);
		if (!taken[row])
			appendBinaryStringInfo(&rest, data.data + start, data.cursor - start);
	}
	chunk_replace_data(chunk, &rest, left);
}

/* Delete the group's taken rows from the store.  The caller must hold chunks_lock(). */
void
group_remove_taken(const UndoGroup *group)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention undo chunk", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *part;
	ListCell *chunk;

	foreach(part, group->parts)
	{
		foreach(chunk, ((Part *) lfirst(part))->chunks)
		{
			remove_from_chunk(group, lfirst(chunk));
			MemoryContextReset(scratch);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
group_close(UndoGroup *group)
{
	ListCell *cell;

	foreach(cell, group->parts)
		store_close(((Part *) lfirst(cell))->rows);
}

/* A subquery for the part's rows with the columns of "relid", and then ROW_NUMBER. */
char *
part_rows_sql(const Part *part, Oid relid, Statement *statement)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, columns_of(relid))
	{
		const Column *column = lfirst(cell);
		int place = columns_position(part->columns, column->name);

		items = lappend(items, psprintf("%s AS %s",
										place >= 0 ? psprintf("v%d", place + 1)
												   : column_default_sql(relid, column, true),
										column->quoted));
	}
	return psprintf("(SELECT %s FROM %s)", strings_join(lappend(items, "n AS " ROW_NUMBER), ", "),
					statement_source(statement, part->rows));
}

/*
 * The tables under which this table's rows may be stored.  A partition's rows are stored under an
 * ancestor, so for a partition "condition" is set to SQL that picks them out.  Otherwise it is
 * NULL.
 */
List *
tables_storing(Oid relid, char **condition)
{
	bool is_partition = get_rel_relispartition(relid);

	*condition = is_partition ? leaves_bounds_sql(list_make1_oid(relid)) : NULL;
	return list_concat(relation_family(relid), is_partition ? relation_ancestors(relid) : NIL);
}
