/*
 * The due units of a plan, in order, each with its rows as they are now.
 *
 * A row's identity is in the plan.  A partition is judged again on fresh data, by the same query
 * that spools its rows' identities.  That result serves later batches too, for as long as no other
 * transaction has written; so an unindexed table on a quiet server is not read once a batch.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/unit_queue.h"
#include "plan/rule_sql.h"
#include "plan/skipscan.h"

#define SPOOL_ROWS 256 /* in one tuple of the spool */
#define MAX_FETCH_UNITS 16384
#define INDEXED_BATCHES_AHEAD 8

/* A large unit is judged again between its batches, but for at most a fifth of the time. */
#define CHEAP_FETCH_MICROSECONDS 20000
#define FETCH_REST_FACTOR 4

/* Units to go through, in order. */
typedef struct Turn
{
	Store *units;
	Store *checksums; /* of deferred partitions: one for each, NULL unless it is under way */
} Turn;

struct Feed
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
	TimestampTz fetched_at;
	int64 fetch_microseconds;

	Store *spool;  /* NULL for rows */
	bytea *buffer; /* while fetching, the tuple being filled */
	int buffered;
	int cursor;		   /* while fetching, the pending unit being read */
	const RowId *next; /* while reading, what is left of the spool's current tuple */
	int available;
};

/* Call it in the step that made the plan, in a context that lasts as long as the plan. */
Feed *
feed_open(Work *work, PassPlan *plan)
{
	Feed *feed = palloc0(sizeof(Feed));
	Tally due = plan_due(plan);
	TupleDesc desc = CreateTemplateTupleDesc(1);

	feed->work = work;
	feed->plan = plan;
	feed->context = CurrentMemoryContext;
	feed->stamp = work->stamp_before;
	feed->turn.units = plan->units;
	store_rewind(plan->units);
	if (work->rule->partition == NIL)
		return feed;
	feed->indexed = heaps_are_indexed(work->rule->heaps, work->rule->keys);
	feed->rows_per_unit = plan->counted ? (double) due.rows / (double) Max(due.units, 1) : 1000;
	feed->batches_ahead = 1;
	feed->buffer = palloc(VARHDRSZ + sizeof(RowId) * SPOOL_ROWS);
	TupleDescInitEntry(desc, 1, "rows", INT2VECTOROID, -1, 0); /* any type that is stored plain */
	feed->spool = store_open(desc);
	return feed;
}

static bool
read_due(Feed *feed)
{
	Store *units = feed->turn.units;
	Store *checksums = feed->turn.checksums;

	while (!feed->exhausted && store_next(units))
	{
		MemoryContext step;
		Pending *pending;

		if (!reason_is_due(DatumGetInt32(units->row->tts_values[UNIT_REASON])))
			continue;
		step = MemoryContextSwitchTo(feed->context);
		pending = palloc0(sizeof(Pending));
		units_read(units->row, &pending->unit);
		pending->due = pending->unit.reason;
		if (checksums != NULL && store_next(checksums) && !checksums->row->tts_isnull[0])
		{
			pending->under_way = true;
			pending->checksum = DatumGetInt64(checksums->row->tts_values[0]);
		}
		if (feed->spool != NULL)
			pending->planned = ExecCopySlotMinimalTuple(units->row);
		else
		{
			pending->loaded = &pending->unit.row;
			pending->loaded_count = 1;
			feed->judged++;
		}
		feed->pending = lappend(feed->pending, pending);
		MemoryContextSwitchTo(step);
		return true;
	}
	feed->exhausted = true;
	return false;
}

static void
flush_buffer(Feed *feed)
{
	Datum value = PointerGetDatum(feed->buffer);

	SET_VARSIZE(feed->buffer, VARHDRSZ + sizeof(RowId) * feed->buffered);
	if (feed->buffered > 0)
		store_put(feed->spool, &value, &(bool){false});
	feed->buffered = 0;
}

/* Columns: the unit's number, tableoid, xmin, ctid, flags. */
static void
receive_row(TupleTableSlot *row, void *arg)
{
	Feed *feed = arg;
	const Datum *values = row->tts_values;
	int flags = DatumGetInt32(values[4]);
	RowId id = row_id_read(values + 1);
	Pending *pending = list_nth(feed->pending, feed->cursor);

	while (pending->unit.number != DatumGetInt64(values[0]))
		pending = list_nth(feed->pending, ++feed->cursor);
	if ((flags & (FLAG_REWRITTEN | FLAG_KEPT | FLAG_HELD)) != 0)
	{
		Reason reason = (flags & FLAG_REWRITTEN) != 0 ? REASON_NOT_EXPIRED
						: (flags & FLAG_KEPT) != 0	  ? REASON_KEEP_IF
													  : REASON_HOLD;

		pending->unit.reason = Min(pending->unit.reason, reason);
	}
	if ((flags & FLAG_AT_TARGET) != 0)
		return;
	pending->checksum += row_weight(id.xmin);
	if (++pending->unit.rows <= pending->passed)
		return;
	pending->unread++;
	((RowId *) VARDATA(feed->buffer))[feed->buffered++] = id;
	if (feed->buffered == SPOOL_ROWS)
		flush_buffer(feed);
}

static bool
is_settled_by_key(const Rule *rule, const Expression *expression)
{
	return expression == NULL ||
		   (expression_reads_only(expression, rule->keys) && !expression->looks_around);
}

/* What a row "t" of the unit "u" says against the plan's verdict. */
char *
feed_flags_sql(const Rule *rule)
{
	char *flags =
		terms_flag(terms_flag(NULL, terms_held(rule), FLAG_HELD), rule->terms.unmasked, FLAG_KEPT);

	if (!is_settled_by_key(rule, rule->keep_if))
		flags = terms_flag(flags, terms_kept(rule), FLAG_KEPT);
	if (!is_settled_by_key(rule, rule->time))
		flags = terms_flag(flags, psprintf("(%s <= u.time) IS NOT TRUE", terms_time(rule)),
						   FLAG_REWRITTEN);
	if (rule->assignments != NIL && !rule_archives_by_key(rule))
		flags = terms_flag(flags, rule_at_target_sql(rule), FLAG_AT_TARGET);
	return pstrdup(sql_or_else(flags, "0"));
}

static char *
keep_text(const Feed *feed, const char *value)
{
	return value != NULL ? MemoryContextStrdup(feed->context, value) : NULL;
}

static void
read_keys(Feed *feed, Store *slice)
{
	Statement *statement = statement_create();
	Rows *keys =
		statement_rows(statement, psprintf("SELECT %s FROM %s u", units_keys_sql(feed->work->rule),
										   statement_source(statement, slice)));

	for (int i = 0; i < keys->count; i++)
	{
		Pending *pending = list_nth(feed->pending, i);

		if (pending->key.partition == NULL)
			pending->key = (RunKey){keep_text(feed, rows_text(keys, i, 0)),
									keep_text(feed, rows_text(keys, i, 1))};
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

/* The next partitions, as a store, with what was known of their rows forgotten. */
static Store *
take_slice(Feed *feed)
{
	double wanted =
		(double) (feed->work->budget * feed->batches_ahead) / Max(feed->rows_per_unit, 1);
	int count = (int) Min(Max(wanted, 1), MAX_FETCH_UNITS);
	Store *slice = store_open(feed->plan->units->desc);

	feed->judged = 0;
	while (feed->judged < count && (feed->judged < list_length(feed->pending) || read_due(feed)))
	{
		Pending *pending = list_nth(feed->pending, feed->judged++);

		unload(pending);
		pending->expected = pending->checksum;
		pending->unit.rows = pending->unread = pending->checksum = 0;
		store_put_row(slice, ExecStoreMinimalTuple(pending->planned, slice->row, false));
	}
	ExecClearTuple(slice->row);
	return slice;
}

static void
fetch(Feed *feed)
{
	const Rule *rule = feed->work->rule;
	TimestampTz start = GetCurrentTimestamp();
	Store *slice = take_slice(feed);
	Statement *statement = statement_create();
	char *list = psprintf("u.number, t.tableoid, t.xmin, t.ctid, %s", feed_flags_sql(rule));
	char *source =
		psprintf("(SELECT * FROM %s ORDER BY number)", statement_source(statement, slice));

	store_clear(feed->spool);
	feed->cursor = feed->available = 0;
	statement->access = feed->indexed && !rule->looks_around ? ACCESS_INDEX : ACCESS_ANY;
	if (slice->count > 0)
	{
		statement_run(statement,
					  psprintf("%s ORDER BY 1", units_join_sql(rule, feed->plan->patterns, list,
															   source, rule->table, NULL)),
					  receive_row, feed);
		feed->rows_per_unit =
			(double) (feed->spool->count * SPOOL_ROWS + feed->buffered) / (double) slice->count;
		flush_buffer(feed);
		read_keys(feed, slice);
	}
	store_close(slice);
	for (int i = 0; i < feed->judged && rule->assignments == NIL; i++)
	{
		Pending *pending = list_nth(feed->pending, i);

		pending->rewritten |= pending->under_way && pending->checksum != pending->expected;
	}
	feed->stamp = feed->work->stamp_before;
	feed->fetched_at = GetCurrentTimestamp();
	feed->fetch_microseconds = feed->fetched_at - start;
}

/* Have the pending partitions judged again before they are next used. */
void
feed_forget(Feed *feed)
{
	if (feed->spool != NULL)
		feed->judged = 0;
}

/* Can nothing but the pass's own deletes have changed what the rule's subqueries find? */
static bool
is_undisturbed(const Feed *feed)
{
	const Rule *rule = feed->work->rule;
	bool undisturbed = feed->stamp == feed->work->stamp_after && rule->functions == NIL &&
					   !rule->graph->side_effects && !rule->graph->loops;
	ListCell *cell;

	foreach(cell, undisturbed ? rule->relations : NIL)
		undisturbed &= get_rel_relkind(lfirst_oid(cell)) != RELKIND_VIEW &&
					   heaps_foreign(relation_heaps(lfirst_oid(cell))) == NIL;
	return undisturbed;
}

/* May a unit that spans batches go on with the rows that it was found to have? */
static bool
may_go_on(const Feed *feed, const Pending *head)
{
	if (!head->under_way && head->passed == 0)
		return false;

	/* A new look would find the rows that this pass has updated, and update them again. */
	if (feed->work->rule->repeats)
		return true;

	/* Or it might miss a row by which the unit was due, and which went with an earlier part. */
	if (feed->spool != NULL && is_undisturbed(feed))
		return true;
	return feed->fetch_microseconds > CHEAP_FETCH_MICROSECONDS &&
		   GetCurrentTimestamp() - feed->fetched_at < FETCH_REST_FACTOR * feed->fetch_microseconds;
}

/* Call it first in each batch.  False if what earlier batches read can no longer be relied on. */
bool
feed_refresh(Feed *feed)
{
	if (work_is_quiet(feed->work, feed->stamp))
	{
		if (feed->judged == 0)
			feed->batches_ahead = Min(feed->batches_ahead * 4,
									  feed->indexed ? INDEXED_BATCHES_AHEAD : MAX_FETCH_UNITS);
		return true;
	}
	if (feed->judged > 0 && may_go_on(feed, linitial(feed->pending)))
		return true;
	feed->batches_ahead = 1;
	feed->stamp = feed->work->stamp_before;
	feed->fetch_microseconds = 0;
	feed_forget(feed);
	return false;
}

/*
 * Finding what goes with the first unit took this long: that is repeated when it is judged again.
 */
void
feed_add_cost(Feed *feed, TimestampTz since)
{
	feed->fetched_at = GetCurrentTimestamp();
	feed->fetch_microseconds += feed->fetched_at - since;
}

/* The pending unit at this place, or NULL if a batch must end before it. */
Pending *
feed_peek(Feed *feed, int place)
{
	if (feed->spool == NULL && place == feed->judged)
		(void) read_due(feed);
	else if (feed->spool != NULL && feed->judged == 0)
		fetch(feed);
	return place < feed->judged ? list_nth(feed->pending, place) : NULL;
}

/* Copy the spool's next rows to "rows", or drop them if that is NULL. */
static void
read_spool(Feed *feed, RowId *rows, int64 count)
{
	while (count > 0)
	{
		int taken;

		if (feed->available == 0)
		{
			const bytea *tuple;

			if (!store_next(feed->spool))
				elog(ERROR, "the spool of a pass has ended early");
			tuple = (bytea *) DatumGetPointer(feed->spool->row->tts_values[0]);
			feed->next = (const RowId *) VARDATA(tuple);
			feed->available = (int) ((VARSIZE(tuple) - VARHDRSZ) / sizeof(RowId));
		}
		taken = (int) Min(count, feed->available);
		if (rows != NULL)
		{
			memcpy(rows, feed->next, sizeof(RowId) * taken);
			rows += taken;
		}
		feed->next += taken;
		feed->available -= taken;
		count -= taken;
	}
}

/* Have up to "count" of its rows loaded.  All units before it are loaded, or passed over. */
void
feed_load(Feed *feed, Pending *pending, int64 count)
{
	int64 more = Min(count - pending->loaded_count, pending->unread);
	size_t size = sizeof(RowId) * (pending->loaded_count + more);

	if (more <= 0)
		return;
	pending->loaded = pending->loaded == NULL ? MemoryContextAlloc(feed->context, size)
											  : repalloc(pending->loaded, size);
	read_spool(feed, pending->loaded + pending->loaded_count, more);
	pending->loaded_count += (int) more;
	pending->unread -= more;
}

void
feed_pass_over(Feed *feed, Pending *pending)
{
	read_spool(feed, NULL, pending->unread);
	pending->unread = 0;
}

/* The first units are finished with. */
void
feed_pop(Feed *feed, int count)
{
	for (int i = 0; i < count; i++)
	{
		Pending *pending = list_nth(feed->pending, i);
		void *owned[] = {pending->planned, pending->key.dataset, pending->key.partition, pending};

		feed_pass_over(feed, pending);
		unload(pending);
		for (size_t j = 0; j < lengthof(owned); j++)
		{
			if (owned[j] != NULL)
				pfree(owned[j]);
		}
	}
	feed->pending = list_delete_first_n(feed->pending, count);
	feed->judged -= count;
}

/* Keep the unit for the next turn, under the verdict that it has. */
void
feed_defer(Feed *feed, const Pending *pending)
{
	Turn *next = &feed->deferred;
	Unit unit = pending->unit;
	Datum checksum = Int64GetDatum(pending->checksum);
	TupleTableSlot *planned;

	if (next->units == NULL)
	{
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "checksum", INT8OID, -1, 0);
		next->units = feed->spool != NULL ? store_open(feed->plan->units->desc) : units_open(NIL);
		next->checksums = feed->spool != NULL ? store_open(desc) : NULL;
	}
	planned = next->units->row;
	if (feed->spool != NULL)
	{
		slot_getallattrs(ExecStoreMinimalTuple(pending->planned, planned, false));
		store_put(next->checksums, &checksum, &(bool){!pending->under_way});
	}
	unit.reason = pending->due;
	units_put(next->units, &unit, planned->tts_values + UNIT_KEYS, planned->tts_isnull + UNIT_KEYS);
	ExecClearTuple(planned);
}

/* Rows mostly wait for the next one, so in the same order a chain would lose one batch a turn. */
static Store *
reverse(Feed *feed, Store *units)
{
	Statement *statement = statement_create();
	Store *reversed;

	feed->backwards = !feed->backwards;
	reversed = statement_store(statement, psprintf("SELECT * FROM %s ORDER BY number %s",
												   statement_source(statement, units),
												   feed->backwards ? "DESC" : "ASC"));
	store_close(units);
	return reversed;
}

/* Go on with the deferred units.  There are some, and the feed is empty. */
void
feed_turn(Feed *feed)
{
	if (feed->turn.units != feed->plan->units)
		store_close(feed->turn.units);
	store_close(feed->turn.checksums);
	feed->turn = feed->deferred;
	feed->deferred = (Turn){0};
	if (feed->spool == NULL)
		feed->turn.units = reverse(feed, feed->turn.units);
	feed->exhausted = false;
}

int
feed_judged(const Feed *feed)
{
	return feed->judged;
}

bool
feed_is_empty(Feed *feed)
{
	return feed->pending == NIL && !read_due(feed);
}

/* The due units that have not been finished with.  Ends the feed. */
Tally
feed_rest(Feed *feed)
{
	Tally rest = {0};
	ListCell *cell;

	foreach(cell, feed->pending)
		tally_add(&rest, &((Pending *) lfirst(cell))->unit);
	while (!feed->exhausted && store_next(feed->turn.units))
	{
		Unit unit;

		units_read(feed->turn.units->row, &unit);
		if (reason_is_due(unit.reason))
			tally_add(&rest, &unit);
	}
	return rest;
}
