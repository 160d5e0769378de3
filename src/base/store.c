/*
 * Stores: sets of rows of any size.
 *
 * A store spills to a temporary file beyond work_mem.  The file outlives transactions, so no
 * abort closes it: whoever starts a piece of work takes a store_mark() and calls
 * store_close_since() in PG_FINALLY.
 *
 * Rows are copied with their TOASTed values.  A TOAST pointer is good only under the snapshot that
 * read it, and both stores and Rows are read after that has gone.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/store.h"

typedef struct StoreReceiver
{
	DestReceiver pub;
	Store *store;
} StoreReceiver;

static dlist_head open_stores = DLIST_STATIC_INIT(open_stores);
static StoreMark last_serial = 0;

Store *
store_open(TupleDesc desc)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "retention store", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Store *store = palloc0(sizeof(Store));

	store->context = context;
	store->desc = CreateTupleDescCopy(desc);
	store->row = MakeSingleTupleTableSlot(store->desc, &TTSOpsMinimalTuple);
	store->tuples = tuplestore_begin_heap(false, true, work_mem);
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attlen == -1)
			store->last_varlena = i + 1;
	}
	store->serial = ++last_serial;
	dlist_push_head(&open_stores, &store->link);
	MemoryContextSwitchTo(caller);
	return store;
}

/* Close a store, or do nothing for NULL.  Never fails, since it also runs during errors. */
void
store_close(Store *store)
{
	MemoryContext caller = CurrentMemoryContext;
	int limit = temp_file_limit;

	if (store == NULL)
		return;
	dlist_delete(&store->link);

	/* Closing flushes the last buffer, which fails again if a full disk brought us here. */
	temp_file_limit = -1;
	PG_TRY();
	{
		tuplestore_end(store->tuples);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		FlushErrorState();
	}
	PG_END_TRY();
	temp_file_limit = limit;
	MemoryContextDelete(store->context);
}

StoreMark
store_mark(void)
{
	return last_serial;
}

void
store_close_since(StoreMark mark)
{
	store_close_since_except(mark, NULL);
}

void
store_close_since_except(StoreMark mark, const Store *kept)
{
	dlist_mutable_iter each;

	dlist_foreach_modify(each, &open_stores)
	{
		Store *store = dlist_container(Store, link, each.cur);

		if (store->serial <= mark)
			break;
		if (store != kept)
			store_close(store);
	}
}

/* Append "row", or if that is NULL, the values. */
static void
append(Store *store, TupleTableSlot *row, Datum *values, bool *nulls)
{
	if (row != NULL)
		tuplestore_puttupleslot(store->tuples, row);
	else
		tuplestore_putvalues(store->tuples, store->desc, values, nulls);
	store->count++;
}

/*
 * Like append(), but a file that it creates goes to one of temp_tablespaces.
 *
 * The server puts a file that outlives transactions into MyDatabaseTableSpace, so that variable
 * names the temporary tablespace meanwhile.  Nothing may open a relation until it is restored:
 * the append reads no catalog once the tablespaces are prepared, and interrupts are held.
 */
static void
append_in_temp_tablespace(Store *store, TupleTableSlot *row, Datum *values, bool *nulls)
{
	Oid usual = MyDatabaseTableSpace;
	Oid temporary;

	PrepareTempTablespaces();
	temporary = GetNextTempTableSpace();
	if (!OidIsValid(temporary))
	{
		append(store, row, values, nulls);
		return;
	}

	HOLD_INTERRUPTS();
	MyDatabaseTableSpace = temporary;
	PG_TRY();
	{
		append(store, row, values, nulls);
	}
	PG_FINALLY();
	{
		MyDatabaseTableSpace = usual;
	}
	PG_END_TRY();
	/* An error has reset the count of holds by itself. */
	RESUME_INTERRUPTS();
}

static bool
is_external(const Store *store, const Datum *values, const bool *nulls, int column)
{
	return !nulls[column] && TupleDescAttr(store->desc, column)->attlen == -1 &&
		   VARATT_IS_EXTERNAL(DatumGetPointer(values[column]));
}

static bool
has_external(const Store *store, const Datum *values, const bool *nulls)
{
	for (int i = 0; i < store->last_varlena; i++)
	{
		if (is_external(store, values, nulls, i))
			return true;
	}
	return false;
}

/* Append the values after fetching the TOASTed ones.  Compressed values stay compressed. */
static void
append_flattened(Store *store, const Datum *values, bool *nulls)
{
	Datum *flat = palloc(sizeof(Datum) * store->desc->natts);

	for (int i = 0; i < store->desc->natts; i++)
	{
		flat[i] = values[i];
		if (is_external(store, values, nulls, i))
			flat[i] = PointerGetDatum(
				detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
	append_in_temp_tablespace(store, NULL, flat, nulls);
	for (int i = 0; i < store->desc->natts; i++)
	{
		if (flat[i] != values[i])
			pfree(DatumGetPointer(flat[i]));
	}
	pfree(flat);
}

/* Append a row.  The snapshot under which the values were read must still be in use. */
void
store_put(Store *store, Datum *values, bool *nulls)
{
	if (has_external(store, values, nulls))
		append_flattened(store, values, nulls);
	else
		append_in_temp_tablespace(store, NULL, values, nulls);
}

/* The same for a row that has the store's columns. */
void
store_put_row(Store *store, TupleTableSlot *row)
{
	Assert(row->tts_tupleDescriptor->natts == store->desc->natts);
	slot_getsomeattrs(row, store->last_varlena);
	if (has_external(store, row->tts_values, row->tts_isnull))
	{
		slot_getallattrs(row);
		append_flattened(store, row->tts_values, row->tts_isnull);
	}
	else
		append_in_temp_tablespace(store, row, NULL, NULL);
}

static bool
receiver_row(TupleTableSlot *row, DestReceiver *self)
{
	store_put_row(((StoreReceiver *) self)->store, row);
	return true;
}

static void
receiver_start(DestReceiver *self, int operation, TupleDesc desc)
{
	(void) self;
	(void) operation;
	(void) desc;
}

static void
receiver_end(DestReceiver *self)
{
	(void) self;
}

/* A destination that puts a query's rows into the store. */
DestReceiver *
store_receiver(Store *store)
{
	StoreReceiver *receiver = palloc(sizeof(StoreReceiver));

	receiver->pub =
		(DestReceiver){receiver_row, receiver_start, receiver_end, receiver_end, DestTuplestore};
	receiver->store = store;
	return &receiver->pub;
}

void
store_rewind(Store *store)
{
	tuplestore_select_read_pointer(store->tuples, 0);
	tuplestore_rescan(store->tuples);
}

/* Read the next row into store->row.  Queries that scan the store do not move this position. */
bool
store_next(Store *store)
{
	MemoryContext caller = MemoryContextSwitchTo(store->context);
	bool found;

	CHECK_FOR_INTERRUPTS();
	tuplestore_select_read_pointer(store->tuples, 0);
	found = tuplestore_gettupleslot(store->tuples, true, false, store->row);
	if (found)
		slot_getallattrs(store->row);
	MemoryContextSwitchTo(caller);
	return found;
}

void
store_clear(Store *store)
{
	ExecClearTuple(store->row);
	tuplestore_clear(store->tuples);
	store->count = 0;
}

/* The store as a table that a query can read under this name. */
EphemeralNamedRelation
store_as_relation(const Store *store, char *name)
{
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	relation->md.name = name;
	relation->md.tupdesc = store->desc;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.enrtuples = (double) Max(store->count, 1);
	relation->reldata = store->tuples;
	return relation;
}
