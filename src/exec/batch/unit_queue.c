/*
 * The due units of a plan, in order, each with its rows as they are now.
 *
 * A row's identity is in the plan.  A partition is judged again on fresh data, by the same query
 * that spools its rows' identities.  That result serves later batches too, for as long as no other
 * transaction has written; so an unindexed table on a quiet server is not read once a batch.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/unit_queue.h"
#include "exec/recheck.h"
#include "exec/rejudge.h"
#include "plan/exports.h"
#include "plan/indexes.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"

#define SPOOL_ROWS 256 /* in one tuple of the spool */
#define MAX_FETCH_UNITS 16384
#define MAX_FETCH_KEY_BYTES (1024 * 1024)
#define INDEXED_BATCHES_AHEAD 8

/* Units to go through, in order. */
typedef struct Turn
{
	Store *units;
	Store *checksums; /* of deferred partitions: one for each, NULL unless it is under way */
} Turn;

struct UnitQueue
{
	Work *work;
	PassPlan *plan;
	MemoryContext context;
	Turn turn;
	Turn deferred;
	List *pending;
	int judged; /* the first so many are judged; all, for rows */
	bool exhausted;
	bool backwards;

	bool indexed;
	double rows_per_unit;
	int64 batches_ahead;
	uint64 stamp;
	Recheck recheck;   /* of the first partition, while it spans batches */
	uint64 holds_hash; /* of the graph at that look */

	Store *spool;  /* NULL for rows */
	bytea *buffer; /* while fetching, the tuple being filled */
	int buffered;
	int cursor;		   /* while fetching, the pending unit being read */
	const RowId *next; /* while reading, what is left of the spool's current tuple */
	int available;
};

/*
 * Queue the plan's due units.  Call it in the step that made the plan, in a memory context that
 * lasts as long as the plan.
 */
UnitQueue *
unit_queue_open(Work *work, PassPlan *plan)
{
	UnitQueue *queue = palloc0(sizeof(UnitQueue));
	Tally due = plan_due(plan);
	TupleDesc desc = CreateTemplateTupleDesc(1);

	queue->work = work;
	queue->plan = plan;
	queue->context = CurrentMemoryContext;
	queue->stamp = work->stamp_before;
	queue->turn.units = plan->units;
	store_rewind(plan->units);
	if (work->rule->partition == NIL)
		return queue;
	queue->indexed = heaps_are_indexed(work->rule->heaps, work->rule->keys);
	queue->rows_per_unit = plan->counted ? (double) due.rows / (double) Max(due.units, 1) : 1000;
	queue->batches_ahead = 1;
	queue->buffer = palloc(VARHDRSZ + sizeof(RowId) * SPOOL_ROWS);
	TupleDescInitEntry(desc, 1, "rows", INT2VECTOROID, -1, 0); /* any type that is stored plain */
	queue->spool = store_open(desc);
	return queue;
}

/* The size of a unit's keys once they are no longer compressed. */
static size_t
key_bytes(const TupleTableSlot *unit)
{
	size_t bytes = 0;

	for (int i = UNIT_KEYS; i < unit->tts_nvalid; i++)
	{
		if (!unit->tts_isnull[i] && TupleDescAttr(unit->tts_tupleDescriptor, i)->attlen == -1)
			bytes += toast_raw_datum_size(unit->tts_values[i]);
	}
	return bytes;
}

/* Has this partition gone whole with its leaves? */
static bool
partition_is_gone(const UnitQueue *queue, int64 number)
{
	return number <= PG_INT32_MAX && bms_is_member((int) number, queue->plan->gone);
}

/* Append the turn's next due unit to the pending ones.  False if none is left. */
static bool
read_due(UnitQueue *queue)
{
	Store *units = queue->turn.units;
	Store *checksums = queue->turn.checksums;

	while (!queue->exhausted && store_next(units))
	{
		MemoryContext step;
		Pending *pending;
		int64 number = DatumGetInt64(units->row->tts_values[UNIT_NUMBER]);

		if (!reason_is_due(DatumGetInt32(units->row->tts_values[UNIT_REASON])) ||
			partition_is_gone(queue, number))
			continue;
		step = MemoryContextSwitchTo(queue->context);
		pending = palloc0(sizeof(Pending));
		units_read(units->row, &pending->unit);
		pending->due = pending->unit.reason;
		if (checksums != NULL && store_next(checksums) && !checksums->row->tts_isnull[0])
		{
			pending->under_way = true;
			pending->checksum = DatumGetInt64(checksums->row->tts_values[0]);
		}
		if (queue->spool != NULL)
		{
			pending->planned = ExecCopySlotMinimalTuple(units->row);
			pending->key_bytes = key_bytes(units->row);
		}
		else
		{
			pending->loaded = &pending->unit.row;
			pending->loaded_count = 1;
			queue->judged++;
		}
		queue->pending = lappend(queue->pending, pending);
		MemoryContextSwitchTo(step);
		return true;
	}
	queue->exhausted = true;
	return false;
}

static void
flush_buffer(UnitQueue *queue)
{
	Datum value = PointerGetDatum(queue->buffer);

	SET_VARSIZE(queue->buffer, VARHDRSZ + sizeof(RowId) * queue->buffered);
	if (queue->buffered > 0)
		store_put(queue->spool, &value, &(bool){false});
	queue->buffered = 0;
}

static void
keep_for_flags(const UnitQueue *queue, Pending *pending, int64 flags)
{
	Reason reason = rejudge_flags(queue->work, flags);

	if (reason != REASON_NONE)
		pending->unit.reason = Min(pending->unit.reason, reason);
}

/* A RowCallback for fetch().  Columns: the unit's number, tableoid, xmin, ctid, flags, digest. */
static void
receive_row(TupleTableSlot *row, void *arg)
{
	UnitQueue *queue = arg;
	const Datum *values = row->tts_values;
	int flags = DatumGetInt32(values[4]);
	RowId id = row_id_read(values + 1);
	Pending *pending = list_nth(queue->pending, queue->cursor);

	while (pending->unit.number != DatumGetInt64(values[0]))
		pending = list_nth(queue->pending, ++queue->cursor);
	pending->digest += DatumGetInt32(values[5]);
	if (flags != 0)
		keep_for_flags(queue, pending, flags);
	if ((flags & FLAG_AT_TARGET) != 0)
		return;
	pending->checksum += row_weight(id.xmin);
	if (++pending->unit.rows <= pending->passed)
		return;
	pending->unread++;
	((RowId *) VARDATA(queue->buffer))[queue->buffered++] = id;
	if (queue->buffered == SPOOL_ROWS)
		flush_buffer(queue);
}

/* Does a partition's key alone decide the expression, so that the plan's answer cannot change? */
static bool
is_settled_by_key(const Rule *rule, const Expression *expression)
{
	return expression == NULL ||
		   (expression_reads_only(expression, rule->keys) && !expression->reads_other_rows);
}

/* SQL for the flags by which a row "t" of the unit "u" overturns the plan's verdict; 0 if none. */
char *
unit_queue_flags_sql(const Rule *rule)
{
	char *flags = rule_sql_flag(rule_sql_held_flag(rule, NULL), rule->terms.unmasked, FLAG_KEPT);

	flags = rule_sql_flag(flags, rule->overridden, FLAG_OVERRIDDEN);
	if (!is_settled_by_key(rule, rule->keep_if))
		flags = rule_sql_flag(flags, rule_sql_kept(rule), FLAG_KEPT);
	if (!is_settled_by_key(rule, rule->expire_if))
		flags = rule_sql_flag(
			flags, psprintf("u.reason = %d AND %s", REASON_EXPIRE_IF, rule_sql_unmet(rule)),
			FLAG_UNMET);

	/* Only expire_if makes an undated unit due. */
	if (!is_settled_by_key(rule, rule->time) && !rule_goes_by_condition(rule))
		flags = rule_sql_flag(
			flags,
			psprintf("u.time IS NOT NULL AND (%s <= u.time) IS NOT TRUE", rule_sql_time(rule)),
			FLAG_REWRITTEN);
	if (rule->assignments != NIL && !rule_archives_by_key(rule))
		flags = rule_sql_flag(flags, rule_at_target_sql(rule), FLAG_AT_TARGET);
	return pstrdup(sql_or_else(flags, "0"));
}

static char *
keep_text(const UnitQueue *queue, const char *value)
{
	return value != NULL ? MemoryContextStrdup(queue->context, value) : NULL;
}

static void
read_keys(UnitQueue *queue, Store *slice)
{
	Statement *statement = statement_create();
	Rows *keys =
		statement_rows(statement, psprintf("SELECT %s FROM %s u", units_keys_sql(queue->work->rule),
										   statement_source(statement, slice)));

	for (int i = 0; i < keys->count; i++)
	{
		Pending *pending = list_nth(queue->pending, i);

		if (pending->key.partition == NULL)
			pending->key = (RunKey){keep_text(queue, rows_text(keys, i, 0)),
									keep_text(queue, rows_text(keys, i, 1))};
	}
}

static void
unload(Pending *pending)
{
	if (pending->loaded != NULL && pending->loaded != &pending->unit.row)
		pfree(pending->loaded);
	pending->loaded = NULL;
	pending->loaded_count = 0;
}

/* Put the next partitions to fetch into a store, and reset what was known of their rows. */
static Store *
take_slice(UnitQueue *queue)
{
	double wanted =
		(double) (queue->work->budget * queue->batches_ahead) / Max(queue->rows_per_unit, 1);
	int count = (int) Min(Max(wanted, 1), MAX_FETCH_UNITS);
	Store *slice = store_open(queue->plan->units->desc);
	size_t bytes = 0;
	bool tied = false;

	queue->judged = 0;
	while ((tied || (queue->judged < count && bytes < MAX_FETCH_KEY_BYTES)) &&
		   (queue->judged < list_length(queue->pending) || read_due(queue)))
	{
		Pending *pending = list_nth(queue->pending, queue->judged++);

		bytes += pending->key_bytes;
		tied = plan_ties(queue->plan, pending->unit.number, pending->unit.number + 1);
		unload(pending);
		pending->expected = pending->checksum;
		pending->unit.rows = pending->unread = pending->checksum = pending->digest = 0;
		store_put_row(slice, ExecStoreMinimalTuple(pending->planned, slice->row, false));
	}
	ExecClearTuple(slice->row);
	return slice;
}

/*
 * Does any write stop a partition that is partly done?  An archive just takes the new rows too,
 * unless they would have to be exported first.
 */
static bool
stops_at_writes(const Rule *rule)
{
	return rule->assignments == NIL ||
		   (policy_has(rule->policy, OPT_EXPORT_ONLY) && !rule->repeats);
}

/* Judge the next partitions on fresh data, and spool the ids of their rows. */
static void
fetch(UnitQueue *queue)
{
	const Rule *rule = queue->work->rule;

	Store *slice = take_slice(queue);
	Statement *statement = statement_create();
	char *list = psprintf("u.number, t.tableoid, t.xmin, t.ctid, %s, %s",
						  unit_queue_flags_sql(rule), exports_digest_sql(rule));
	char *source =
		psprintf("(SELECT * FROM %s ORDER BY number)", statement_source(statement, slice));

	store_clear(queue->spool);
	queue->cursor = queue->available = 0;
	statement->access = queue->indexed && !rule->reads_other_rows ? ACCESS_INDEX : ACCESS_ANY;
	if (slice->count > 0)
	{
		statement_run(statement,
					  psprintf("%s ORDER BY 1", units_join_sql(rule, queue->plan->patterns, list,
															   source, rule->table, NULL)),
					  receive_row, queue);
		queue->rows_per_unit =
			(double) (queue->spool->count * SPOOL_ROWS + queue->buffered) / (double) slice->count;
		flush_buffer(queue);
		read_keys(queue, slice);
	}
	store_close(slice);
	for (int i = 0; i < queue->judged && stops_at_writes(rule); i++)
	{
		Pending *pending = list_nth(queue->pending, i);

		pending->rewritten |= pending->under_way && pending->checksum != pending->expected;
	}
	queue->stamp = queue->work->stamp_before;
	queue->recheck = (Recheck){0};
}

/* Have the pending partitions judged again before they are next used. */
void
unit_queue_forget(UnitQueue *queue)
{
	if (queue->spool != NULL)
		queue->judged = 0;
}

/* Can nothing but the pass's own deletes have changed what the rule's subqueries find? */
static bool
is_undisturbed(const UnitQueue *queue)
{
	const Rule *rule = queue->work->rule;
	bool undisturbed = queue->stamp == queue->work->stamp_after && rule->functions == NIL &&
					   !rule->graph->side_effects && !rule->graph->loops;
	ListCell *cell;

	foreach(cell, undisturbed ? rule->relations : NIL)
		undisturbed &= get_rel_relkind(lfirst_oid(cell)) != RELKIND_VIEW &&
					   heaps_foreign(relation_heaps(lfirst_oid(cell))) == NIL;
	return undisturbed;
}

/*
 * Read a partition again.  Returns its rows' flags, and the checksum of those that are still to go.
 */
static Rows *
look_at(const UnitQueue *queue, const Pending *pending)
{
	const Rule *rule = queue->work->rule;
	Statement *statement = statement_create();
	Store *unit = store_open(queue->plan->units->desc);
	char *list = psprintf("t.xmin, %s AS flags", unit_queue_flags_sql(rule));
	Rows *look;

	store_put_row(unit, ExecStoreMinimalTuple(pending->planned, unit->row, false));
	statement->access = queue->indexed && !rule->reads_other_rows ? ACCESS_INDEX : ACCESS_ANY;
	look = statement_rows(
		statement,
		psprintf(
			"SELECT %s, sum(_retention.row_weight(xmin)) FILTER (WHERE flags & %d = 0) FROM (%s OFFSET 0) r",
			rule_sql_merge_flags("flags"), FLAG_AT_TARGET,
			units_join_sql(rule, queue->plan->patterns, list, statement_source(statement, unit),
						   rule->table, NULL)));
	store_close(unit);
	return look;
}

/*
 * May a partition that spans batches go on with the rows that it was found to have?  If anyone may
 * have written, all its rows are read again, but only to compare a checksum.
 */
static bool
may_go_on(UnitQueue *queue, Pending *head)
{
	Work *work = queue->work;
	Rows *look;

	if (!head->under_way && head->passed == 0)
		return false;
	/* A rule that reads the partition's own rows could change its mind, now that some are gone. */
	if (is_undisturbed(queue))
		return true;
	if (queue->holds_hash != work->rule->graph->holds_hash || work->rule->overridden != NULL)
		queue->recheck = (Recheck){0};
	if (!recheck_begin(work, &queue->recheck, true))
		return true;

	look = look_at(queue, head);
	recheck_end(&queue->recheck);
	queue->holds_hash = work->rule->graph->holds_hash;
	/* Fetching would find the rows that this pass has updated, and update them again. */
	if (work->rule->repeats)
		keep_for_flags(queue, head, rows_int(look, 0, 0));
	return work->rule->repeats || ((rows_int(look, 0, 0) & ~FLAG_AT_TARGET) == 0 &&
								   rows_int(look, 0, 1) == head->checksum);
}

/*
 * Forget the fetched rows if others may have written since.  Call it first in each batch, which
 * then sees every write that was committed before it.
 */
void
unit_queue_refresh(UnitQueue *queue)
{
	if (queue->spool == NULL)
		return;
	if (work_is_quiet(queue->work, queue->stamp))
	{
		if (queue->judged == 0)
			queue->batches_ahead = Min(queue->batches_ahead * 4,
									   queue->indexed ? INDEXED_BATCHES_AHEAD : MAX_FETCH_UNITS);
	}
	else if (queue->judged == 0 || !may_go_on(queue, linitial(queue->pending)))
	{
		queue->batches_ahead = 1;
		unit_queue_forget(queue);
	}
}

/* The pending unit at this place, or NULL if a batch must end before it. */
Pending *
unit_queue_peek(UnitQueue *queue, int place)
{
	if (queue->spool == NULL && place == queue->judged)
		(void) read_due(queue);
	else if (queue->spool != NULL && queue->judged == 0)
		fetch(queue);
	return place < queue->judged ? list_nth(queue->pending, place) : NULL;
}

/* Copy the spool's next rows to "rows", or drop them if that is NULL. */
static void
read_spool(UnitQueue *queue, RowId *rows, int64 count)
{
	while (count > 0)
	{
		int taken;

		if (queue->available == 0)
		{
			const bytea *tuple;

			if (!store_next(queue->spool))
				elog(ERROR, "the spool of a pass has ended early");
			tuple = (bytea *) DatumGetPointer(queue->spool->row->tts_values[0]);
			queue->next = (const RowId *) VARDATA(tuple);
			queue->available = (int) ((VARSIZE(tuple) - VARHDRSZ) / sizeof(RowId));
		}
		taken = (int) Min(count, queue->available);
		if (rows != NULL)
		{
			memcpy(rows, queue->next, sizeof(RowId) * taken);
			rows += taken;
		}
		queue->next += taken;
		queue->available -= taken;
		count -= taken;
	}
}

/*
 * Load the unit's rows from the spool, until it has "count".  The spool is read in order, so all
 * units before it must be loaded or passed over.
 */
void
unit_queue_load(UnitQueue *queue, Pending *pending, int64 count)
{
	int64 more = Min(count - pending->loaded_count, pending->unread);
	size_t size = sizeof(RowId) * (pending->loaded_count + more);

	if (more <= 0)
		return;
	pending->loaded = pending->loaded == NULL ? MemoryContextAlloc(queue->context, size)
											  : repalloc(pending->loaded, size);
	read_spool(queue, pending->loaded + pending->loaded_count, more);
	pending->loaded_count += (int) more;
	pending->unread -= more;
}

void
unit_queue_pass_over(UnitQueue *queue, Pending *pending)
{
	read_spool(queue, NULL, pending->unread);
	pending->unread = 0;
}

/* Remove the first "count" pending units, and free them. */
void
unit_queue_pop(UnitQueue *queue, int count)
{
	for (int i = 0; i < count; i++)
	{
		Pending *pending = list_nth(queue->pending, i);
		void *owned[] = {pending->planned, pending->key.dataset, pending->key.partition, pending};

		unit_queue_pass_over(queue, pending);
		unload(pending);
		for (size_t j = 0; j < lengthof(owned); j++)
		{
			if (owned[j] != NULL)
				pfree(owned[j]);
		}
	}
	queue->recheck = (Recheck){0};
	queue->pending = list_delete_first_n(queue->pending, count);
	queue->judged -= count;
}

/* Keep the unit for the next turn, under the verdict that it has. */
void
unit_queue_defer(UnitQueue *queue, const Pending *pending)
{
	Turn *next = &queue->deferred;
	Unit unit = pending->unit;
	Datum checksum = Int64GetDatum(pending->checksum);
	TupleTableSlot *planned;

	if (next->units == NULL)
	{
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "checksum", INT8OID, -1, 0);
		next->units = queue->spool != NULL ? store_open(queue->plan->units->desc) : units_open(NIL);
		next->checksums = queue->spool != NULL ? store_open(desc) : NULL;
	}
	planned = next->units->row;
	if (queue->spool != NULL)
	{
		slot_getallattrs(ExecStoreMinimalTuple(pending->planned, planned, false));
		store_put(next->checksums, &checksum, &(bool){!pending->under_way});
	}
	unit.reason = pending->due;
	units_put(next->units, &unit, planned->tts_values + UNIT_KEYS, planned->tts_isnull + UNIT_KEYS);
	ExecClearTuple(planned);
}

/*
 * Reverse the order of the deferred rows.  Most wait for a later one, so in the same order each
 * turn would take only one batch off the end of a chain.
 */
static Store *
reverse(UnitQueue *queue, Store *units)
{
	Statement *statement = statement_create();
	Store *reversed;

	queue->backwards = !queue->backwards;
	reversed = statement_store(statement, psprintf("SELECT * FROM %s ORDER BY number %s",
												   statement_source(statement, units),
												   queue->backwards ? "DESC" : "ASC"));
	store_close(units);
	return reversed;
}

/* Start a turn over the deferred units.  There must be some, and the queue must be empty. */
void
unit_queue_turn(UnitQueue *queue)
{
	if (queue->turn.units != queue->plan->units)
		store_close(queue->turn.units);
	store_close(queue->turn.checksums);
	queue->turn = queue->deferred;
	queue->deferred = (Turn){0};
	if (queue->spool == NULL)
		queue->turn.units = reverse(queue, queue->turn.units);
	queue->exhausted = false;
}

int
unit_queue_judged(const UnitQueue *queue)
{
	return queue->judged;
}

bool
unit_queue_is_empty(UnitQueue *queue)
{
	return queue->pending == NIL && !read_due(queue);
}

/* Count the unit, unless it has gone with a leaf that was dropped after the plan was made. */
static void
tally_unless_gone(const UnitQueue *queue, Tally *tally, const Unit *unit)
{
	bool gone = OidIsValid(unit->row.heap) ? get_rel_relkind(unit->row.heap) == '\0'
										   : partition_is_gone(queue, unit->number);

	if (!gone)
		tally_add(tally, unit);
}

/* The due units that have not been finished with.  Ends the queue. */
Tally
unit_queue_rest(UnitQueue *queue)
{
	Tally rest = {0};
	ListCell *cell;

	foreach(cell, queue->pending)
		tally_unless_gone(queue, &rest, &((Pending *) lfirst(cell))->unit);
	while (!queue->exhausted && store_next(queue->turn.units))
	{
		Unit unit;

		units_read(queue->turn.units->row, &unit);
		if (reason_is_due(unit.reason))
			tally_unless_gone(queue, &rest, &unit);
	}
	return rest;
}
