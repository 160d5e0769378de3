/*
 * The backend's cache of each table's row tests.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "enforce/row_test.h"
#include "metadata/dumped_tables.h"
#include "metadata/private.h"

/* A constant such as 'today' is read when a condition is bound, so such a test soon goes stale. */
#define REBIND_MILLISECONDS 1000

static HTAB *cache = NULL;
static uint64 changes = 0;

static void
on_table_change(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	TableTests *entry;

	changes++;
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
		entry->valid = entry->valid && OidIsValid(relid) && !list_member_oid(entry->watched, relid);
}

static void
on_name_change(Datum arg, int cache_id, uint32 hash)
{
	on_table_change(arg, InvalidOid);
}

static void
note_lifetime(TableTests *entry, const List *holds)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz soon = TimestampTzPlusMilliseconds(now, REBIND_MILLISECONDS);
	ListCell *cell;

	/* catalog_announce_change() invalidates the table of policies. */
	entry->watched = list_concat(list_make2_oid(entry->relid, private_relation("policy")),
								 relation_ancestors(entry->relid));
	entry->valid_until = DT_NOEND;
	foreach(cell, holds)
	{
		TimestampTz until = ((Hold *) lfirst(cell))->until;

		/* While the clock is in doubt, a hold outlasts its end. */
		if (until != NO_TIME)
			entry->valid_until = Min(entry->valid_until, until > now ? until : soon);
	}
	foreach(cell, entry->tests)
	{
		const RowTest *test = lfirst(cell);

		entry->watched = list_concat_unique_oid(entry->watched, test->relations);
		if (test->widened || (!test->immutable && test->hold->period == NULL))
			entry->valid_until = Min(entry->valid_until, soon);
	}
}

/* A test that is running may have led here, so the old ones last until the transaction ends. */
static void
build(TableTests *entry, Relation table)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "retention enforcement",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	TableTests built = {.relid = entry->relid, .memory = memory};
	uint64 before = changes;
	List *holds = holds_enforced(ENFORCED_ALL);

	built.tests = row_tests_build(table, holds);
	built.context = CreateStandaloneExprContext();
	note_lifetime(&built, holds);
	built.valid = changes == before;
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(memory, CacheMemoryContext);
	if (entry->memory != NULL)
		MemoryContextSetParent(entry->memory, TopTransactionContext);
	*entry = built;
}

const TableTests *
tests_of(Relation table)
{
	TableTests *entry;
	bool found;

	if (cache == NULL)
	{
		cache = hash_create("retention enforced tables", 16,
							&(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(TableTests)},
							HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(on_table_change, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, on_name_change, (Datum) 0);
	}
	entry = hash_search(cache, &table->rd_id, HASH_ENTER, &found);
	if (!found)
		*entry = (TableTests){.relid = table->rd_id};
	if (!entry->valid ||
		(entry->valid_until != DT_NOEND && entry->valid_until <= GetCurrentTimestamp()))
		build(entry, table);
	return entry;
}
