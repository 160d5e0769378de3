/*
 * The sink that puts what a purge removes into the undo store, in the batch's transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/change.h"
#include "exec/key_sets.h"
#include "metadata/private.h"
#include "metadata/undo_format.h"
#include "metadata/undo_leaves.h"
#include "metadata/undo_writer.h"
#include "plan/related_rows.h"
#include "plan/rule_undo.h"

#define LEAF_BLOCKS_AT_ONCE 128

/* Can the rows of one unit leave in several batches? */
static bool
units_span_batches(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, rule->graph->all_links)
	{
		const Link *link = lfirst(cell);

		if (link->kind == LINK_RELATED && !link->parent_is_unique)
			return true;
	}
	return rule->partition != NIL;
}

/* What the chunks of one batch have in common. */
static Chunk
begin_batch(const Rule *rule)
{
	TimestampTz now = GetCurrentTimestamp();

	Assert(rule->terms.pass != NULL && rule->terms.pass->id != 0);
	return (Chunk){.policy = rule->policy->name,
				   .root = rule->relid,
				   .pass_id = rule->terms.pass->id,
				   .batch = units_span_batches(rule) ? WHOLE_PASS : chunk_new_batch(),
				   .purged_at = now,
				   .until = period_after(now, policy_period(rule->policy, OPT_UNDO_FOR))};
}

static void
add_column(Chunk *chunk, const Column *column, char role)
{
	chunk->columns = lappend(chunk->columns, column->computed != NULL ? "" : column->name);
	chunk->roles = psprintf("%s%c", sql_or_else(chunk->roles, ""), role);
}

/*
 * The columns that the store keeps of a table: its own, then the computed values of its joins.  The
 * latter are stored without a name, so a restore treats them as dropped columns.
 */
static List *
stored_columns(const Table *table)
{
	return list_concat(columns_of(table->relid), table->computed);
}

/* Describe the link in the chunk, by the places of its columns.  "columns" are the chunk's. */
static void
add_link(Chunk *chunk, const List *columns, const Link *link)
{
	List *parents = stored_columns(link->parent);
	bool follows = link->child->number > 0 && link->kind != LINK_RESTRICT;
	char *text = psprintf("%c %d", follows ? LINK_FOLLOWS : LINK_REFERS, link->parent->number);
	ListCell *parent;
	ListCell *child;

	forboth(parent, link->parent_columns, child,
			link->related != NULL ? link->stored_columns : link->child_columns)
	{
		int theirs = columns_position(parents, ((Column *) lfirst(parent))->name);
		int ours = columns_position(columns, ((Column *) lfirst(child))->name);

		if (theirs < 0 || ours < 0)
			return;
		text = psprintf("%s %d=%d", text, theirs + 1, ours + 1);
	}
	chunk->links = lappend(chunk->links, text);
}

static void
describe_rows(Chunk *chunk, const Rule *rule, const Table *table)
{
	List *columns = stored_columns(table);
	List *unit = table->number == 0 && rule->partition != NIL ? rule->keys : NIL;
	ListCell *cell;

	chunk->relid = table->relid;
	chunk->number = table->number;
	chunk->roles = "";
	foreach(cell, columns)
		add_column(chunk, lfirst(cell),
				   columns_position(unit, ((Column *) lfirst(cell))->name) >= 0 ? ROLE_UNIT
																				: ROLE_VALUE);
	foreach(cell, rule->graph->all_links)
	{
		if (((Link *) lfirst(cell))->child == table)
			add_link(chunk, columns, lfirst(cell));
	}
}

/* Store the last columns of these rows, in chunks like this one.  With a "heap", only its rows. */
static void
write_chunks(Chunk chunk, Store *rows, Oid heap)
{
	int skipped = rows->desc->natts - list_length(chunk.columns);
	const Datum *values = rows->row->tts_values;
	List *types = NIL;
	ChunkWriter *writer;
	RoleSwitch role;

	for (int i = skipped; i < rows->desc->natts; i++)
		types = lappend_oid(types, TupleDescAttr(rows->desc, i)->atttypid);
	writer = chunk_writer_open(chunk, types);
	role_enter(&role, GetUserId(), NULL, "UTC");
	format_fix_settings();
	store_rewind(rows);
	while (store_next(rows))
	{
		if (!OidIsValid(heap) || DatumGetObjectId(values[REMOVED_HEAP]) == heap)
			chunk_writer_add(writer, values + skipped, rows->row->tts_isnull + skipped);
	}
	chunk_writer_close(writer, chunk.leaves != NIL && rows->count == 0);
	role_leave(&role);
}

static void
keep_rows(Chunk chunk, const Rule *rule, const Table *table, Store *removed)
{
	List *homes = undo_homes_of(table->relid);
	ListCell *cell;

	describe_rows(&chunk, rule, table);
	foreach(cell, homes)
	{
		chunk.relid = lfirst_oid(cell);
		write_chunks(chunk, removed, list_length(homes) > 1 ? chunk.relid : InvalidOid);
	}
}

/* The names of the columns of the table's primary key, or of another that tells its rows apart. */
static List *
unique_columns(Oid relid)
{
	Rows *keys = catalog_query(
		"SELECT array_agg(attname::text) FROM pg_index JOIN pg_attribute ON attrelid = indrelid "
		"AND attnum = ANY (indkey[:indnkeyatts - 1]) WHERE indrelid = $1 AND indisunique AND "
		"indisvalid AND indpred IS NULL AND indexprs IS NULL GROUP BY indexrelid, indisprimary "
		"HAVING bool_and(attnotnull) ORDER BY indisprimary DESC, indexrelid LIMIT 1",
		"o", relid);

	return keys->count > 0 ? rows_text_list(keys, 0, 0) : NIL;
}

/* What the column of a referencing row is kept for, or 0 if it is not. */
static char
reference_role(const Link *key, const List *unique, const Column *column)
{
	if (strings_contain(key->key->set_columns, column->name))
		return ROLE_OLD;
	if (strings_contain(unique, column->name))
		return ROLE_KEY;
	/* Other keys may be about to change those of "changed". */
	if (unique == NIL && !column->generated &&
		columns_position(key->child->changed, column->name) < 0)
		return ROLE_LIKENESS;
	return columns_position(key->child_columns, column->name) >= 0 ? ROLE_VALUE : 0;
}

/*
 * Describe a chunk for the references that the key will replace.  Returns what to select of a
 * referencing row "t".
 */
static char *
describe_references(Chunk *chunk, const Link *key)
{
	Oid relid = key->key->child;
	List *unique = unique_columns(relid);
	List *kept = NIL;
	List *items;
	ListCell *cell;

	chunk->relid = relid;
	chunk->number = key->child->number;
	foreach(cell, columns_of(relid))
	{
		char role = reference_role(key, unique, lfirst(cell));

		if (role == 0)
			continue;
		add_column(chunk, lfirst(cell), role);
		kept = lappend(kept, lfirst(cell));
	}
	add_link(chunk, kept, key);
	items = columns_sql("t", kept);
	foreach(cell, key->key->set_columns)
	{
		Column *column = column_by_name(relid, lfirst(cell));

		add_column(chunk, column, ROLE_NEW);
		items = lappend(
			items, column_default_sql(relid, column, key->effect == FKCONSTR_ACTION_SETDEFAULT));
	}
	return strings_join(items, ", ");
}

/*
 * Store the references that a SET NULL or SET DEFAULT is about to replace.
 *
 * The key has not acted yet, whether or not it is left to the server.  The parents are deleted or
 * locked, so no child can be added, and the row locks keep the children as they are until it acts.
 */
static void
keep_references(Chunk chunk, const Link *key, Store *parents)
{
	Statement *statement = statement_create();
	char *list = describe_references(&chunk, key);
	Store *rows;

	(void) key_sets_run(key, statement,
						psprintf("SELECT %s FROM %s t JOIN %s p ON %s FOR NO KEY UPDATE OF t", list,
								 key->source, statement_source(statement, parents),
								 related_rows_match_sql(key)),
						&rows);
	write_chunks(chunk, rows, InvalidOid);
	store_close(rows);
}

/*
 * Store all that a batch removes.  Call it when its rows are known, and before any key sets a
 * column.
 */
static void
undo_keep_change(const Change *change)
{
	const Rule *rule = change->rule;
	Chunk batch;
	ListCell *cell;

	if (change->total_rows == 0)
		return;
	batch = begin_batch(rule);
	foreach(cell, rule->graph->tables)
	{
		Store *removed = change->removed[foreach_current_index(cell)];

		if (removed != NULL)
			keep_rows(batch, rule, lfirst(cell), removed);
	}
	foreach(cell, rule->graph->keys)
	{
		const Link *key = lfirst(cell);
		Store *parents = change->removed[key->parent->number];

		if (parents != NULL && key->child->terminal)
			keep_references(batch, key, parents);
	}
}

static void
add_returned_row(TupleTableSlot *row, void *writer)
{
	chunk_writer_add(writer, row->tts_values, row->tts_isnull);
}

/*
 * Encode the rows while the DELETE runs, unless that takes other settings than the DELETE's, or a
 * function in its condition could change them: even a point's output reads extra_float_digits.
 */
static bool
undo_keep_returned(const Rule *rule, Statement *statement, const char *sql, int64 *count)
{
	List *columns = columns_of(rule->relid);
	List *types = NIL;
	ChunkWriter *writer;
	Chunk chunk;
	ListCell *cell;

	if (rule->functions != NIL || rule->reads_other_rows || rule->users_code)
		return false;
	foreach(cell, columns)
	{
		if (format_needs_settings(((Column *) lfirst(cell))->type))
			return false;
		types = lappend_oid(types, ((Column *) lfirst(cell))->type);
	}
	if (columns == NIL || list_length(undo_homes_of(rule->relid)) > 1)
		return false;
	chunk = begin_batch(rule);
	describe_rows(&chunk, rule, graph_root(rule->graph));
	writer = chunk_writer_open(chunk, types);
	*count = (int64) statement_run(
		statement, psprintf("%s RETURNING %s", sql, strings_join(columns_sql("t", columns), ", ")),
		add_returned_row, writer);
	chunk_writer_close(writer, false);
	return true;
}

/*
 * Store some rows of a leaf; "rows" is what follows FROM.  With "even_none", an empty chunk is
 * written too.
 */
static void
keep_leaf_rows(const Rule *rule, List *leaves, const char *rows, bool even_none)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention undo leaf", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Statement *statement = statement_create();
	Store *store;

	statement->access = ACCESS_TID;
	store = statement_store(
		statement, psprintf("SELECT %s FROM %s",
							strings_join(columns_sql("t", columns_of(rule->relid)), ", "), rows));
	if (store->count > 0 || even_none)
	{
		Chunk chunk = begin_batch(rule);

		describe_rows(&chunk, rule, graph_root(rule->graph));
		chunk.leaves = leaves;
		write_chunks(chunk, store, InvalidOid);
	}
	store_close(store);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/*
 * Store a whole leaf.  The caller has locked it against writers, then taken a snapshot, and will
 * drop it.
 */
static void
undo_keep_leaf(const Rule *rule, Oid leaf)
{
	List *leaves = leaves_describe(rule->relid, leaf);
	ListCell *cell;

	/* A chunk without rows brings back a leaf that had none. */
	keep_leaf_rows(rule, leaves, psprintf("%s t WHERE false", sql_relation(leaf)), true);
	foreach(cell, relation_heaps(leaf))
	{
		char *name = sql_relation(lfirst_oid(cell));
		int64 blocks = relation_blocks(lfirst_oid(cell));

		for (int64 block = 0; block < blocks; block += LEAF_BLOCKS_AT_ONCE)
			keep_leaf_rows(rule, leaves,
						   psprintf("%s t WHERE t.ctid >= '(%u,0)' AND t.ctid < '(%u,0)'", name,
									(BlockNumber) block,
									(BlockNumber) Min(block + LEAF_BLOCKS_AT_ONCE, blocks)),
						   false);
	}
}

static bool
reads(const Rule *rule, const Table *table)
{
	return policy_has(rule->policy, OPT_UNDO_FOR) && !table->terminal;
}

const Sink undo_sink = {
	.name = "undo_for",
	.paths = PATH_SWEEP | PATH_BATCH | PATH_LEAF,
	.reads = reads,
	.consume_change = undo_keep_change,
	.consume_returned = undo_keep_returned,
	.consume_leaf = undo_keep_leaf,
};
