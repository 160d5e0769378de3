/*
 * What a rewrite of a table would give back, for retention_space.
 *
 * Statistics are stale just after a purge, which is when people ask.  So this reads a sample of the
 * pages of each heap, TOAST table and B-tree.  It waits for no lock, and keeps none.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/nbtree.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/relation.h"
#include "base/srf.h"
#include "metadata/visibility.h"

/* How many pages to sample of each relation.  A table's leaves divide SAMPLE_PAGES among them. */
#define SAMPLE_PAGES 300
#define LEAST_SAMPLE_PAGES 16

#define PAGE_ROOM (BLCKSZ - SizeOfPageHeaderData)

PG_FUNCTION_INFO_V1(retention_reclaimable);

typedef struct Estimate
{
	int sample_pages;
	BufferAccessStrategy strategy;
	double pages; /* that a rewrite would free */
	bool locked;  /* some part could not be read */

	/* The last transaction that deleted a row which vacuum must still keep. */
	TransactionId deleted_by;
} Estimate;

/* The live entries of a relation. */
typedef struct Contents
{
	TransactionId horizon;
	double entries;
	double bytes;
} Contents;

typedef void (*PageReader)(Estimate *estimate, Relation relation, Buffer buffer,
						   Contents *contents);

static void
read_heap_page(Estimate *estimate, Relation relation, Buffer buffer, Contents *contents)
{
	Page page = BufferGetPage(buffer);

	for (uint64 i = FirstOffsetNumber; i <= PageGetMaxOffsetNumber(page); i++)
	{
		ItemId item = PageGetItemId(page, i);
		HeapTupleData tuple = {.t_tableOid = RelationGetRelid(relation)};
		HTSV_Result state;

		if (!ItemIdIsNormal(item))
			continue;
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
		tuple.t_len = ItemIdGetLength(item);
		ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), i);
		state = HeapTupleSatisfiesVacuum(&tuple, contents->horizon, buffer);
		if (state == HEAPTUPLE_RECENTLY_DEAD)
		{
			TransactionId deleter = HeapTupleHeaderGetUpdateXid(tuple.t_data);

			if (TransactionIdFollows(deleter, estimate->deleted_by))
				estimate->deleted_by = deleter;
		}
		else if (state != HEAPTUPLE_DEAD)
		{
			contents->entries++;
			contents->bytes += (double) (MAXALIGN(tuple.t_len) + sizeof(ItemIdData));
		}
	}
}

/* Count an entry for each heap row that a B-tree leaf page points to, whether or not it is dead. */
static void
read_btree_page(Estimate *estimate, Relation relation, Buffer buffer, Contents *contents)
{
	Page page = BufferGetPage(buffer);
	BTPageOpaque opaque = (BTPageOpaque) PageGetSpecialPointer(page);

	if (!P_ISLEAF(opaque) || P_IGNORE(opaque))
		return;
	for (uint64 i = P_FIRSTDATAKEY(opaque); i <= PageGetMaxOffsetNumber(page); i++)
	{
		IndexTuple tuple = (IndexTuple) PageGetItem(page, PageGetItemId(page, i));

		contents->entries += BTreeTupleIsPosting(tuple) ? BTreeTupleGetNPosting(tuple) : 1;
		contents->bytes += (double) (MAXALIGN(IndexTupleSize(tuple)) + sizeof(ItemIdData));
	}
}

/* Read one page from each of equal stretches, and scale the sums up to all "pages". */
static void
sample(Estimate *estimate, Relation relation, BlockNumber pages, PageReader read,
	   Contents *contents)
{
	uint64 count = Min(pages, (BlockNumber) estimate->sample_pages);

	for (uint64 i = 0; i < count; i++)
	{
		BlockNumber first = (BlockNumber) (i * pages / count);
		BlockNumber length = (BlockNumber) ((i + 1) * pages / count) - first;
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = ReadBufferExtended(relation, MAIN_FORKNUM, first + murmurhash32(first) % length,
									RBM_NORMAL, estimate->strategy);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		if (!PageIsNew(BufferGetPage(buffer)))
			read(estimate, relation, buffer, contents);
		UnlockReleaseBuffer(buffer);
	}
	contents->entries *= (double) pages / (double) Max(count, 1);
	contents->bytes *= (double) pages / (double) Max(count, 1);
}

/* Open a relation; NULL if it is locked or gone.  Close it with AccessShareLock. */
static Relation
open_unless_locked(Estimate *estimate, Oid relid)
{
	Relation relation;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
	{
		estimate->locked = true;
		return NULL;
	}
	relation = try_relation_open(relid, NoLock);
	if (relation == NULL)
		UnlockRelationOid(relid, AccessShareLock);
	return relation;
}

/* Add what a rewrite would free of an index.  Any but a B-tree is taken to shrink like its heap. */
static void
add_index(Estimate *estimate, Oid relid, double rows, double heap_share_kept)
{
	Relation index = open_unless_locked(estimate, relid);
	Contents contents = {0};
	BlockNumber pages;
	double needed;

	if (index == NULL)
		return;
	pages = RelationGetNumberOfBlocks(index);
	needed = pages * heap_share_kept;
	if (index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid)
	{
		sample(estimate, index, pages, read_btree_page, &contents);
		needed = contents.bytes * Min(rows / Max(contents.entries, 1), 1) /
				 ((double) PAGE_ROOM * BTGetFillFactor(index) / 100);
	}

	/* There is a metapage, and a root. */
	estimate->pages += Max(pages - ceil(needed) - 2, 0);
	relation_close(index, AccessShareLock);
}

static double
heap_pages_needed(Relation heap, const Contents *contents)
{
	double room =
		(double) PAGE_ROOM - RelationGetTargetPageFreeSpace(heap, HEAP_DEFAULT_FILLFACTOR);

	if (contents->entries <= 0)
		return 0;
	return ceil(contents->entries / Max(floor(room * contents->entries / contents->bytes), 1));
}

static bool
can_sample(Relation relation)
{
	return relation->rd_tableam == GetHeapamTableAmRoutine() &&
		   (RelationIsPermanent(relation) || !RecoveryInProgress());
}

/* Add what a rewrite would free of this heap, its indexes and its TOAST table. */
static void
add_heap(Estimate *estimate, Oid relid)
{
	Relation heap = open_unless_locked(estimate, relid);

	if (heap == NULL)
		return;
	if (can_sample(heap))
	{
		Contents contents = {.horizon = GetOldestNonRemovableTransactionId(heap)};
		BlockNumber pages = RelationGetNumberOfBlocks(heap);
		double needed;
		ListCell *cell;

		sample(estimate, heap, pages, read_heap_page, &contents);
		needed = Min(heap_pages_needed(heap, &contents), pages);
		estimate->pages += pages - needed;
		foreach(cell, RelationGetIndexList(heap))
			add_index(estimate, lfirst_oid(cell), contents.entries, needed / Max(pages, 1));
		if (OidIsValid(heap->rd_rel->reltoastrelid))
			add_heap(estimate, heap->rd_rel->reltoastrelid);
	}
	relation_close(heap, AccessShareLock);
}

/* _retention.reclaimable(relation, OUT bytes, OUT deleted_by).  "bytes" is NULL if it is locked. */
Datum
retention_reclaimable(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Estimate estimate = {0};
	List *heaps;
	ListCell *cell;

	if (!OidIsValid(relation_owner(relid)) || !(relation_is_callers(relid) || caller_monitors()) ||
		get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		PG_RETURN_NULL();
	heaps = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? relation_heaps(relid)
																: list_make1_oid(relid);
	estimate.sample_pages = Max(SAMPLE_PAGES / Max(list_length(heaps), 1), LEAST_SAMPLE_PAGES);
	estimate.strategy = GetAccessStrategy(BAS_BULKREAD);
	foreach(cell, heaps)
		add_heap(&estimate, lfirst_oid(cell));
	FreeAccessStrategy(estimate.strategy);
	return result_record(fcinfo,
						 (Datum[]){Int64GetDatum(llround(estimate.pages) * BLCKSZ),
								   TransactionIdGetDatum(estimate.deleted_by)},
						 (bool[]){estimate.locked, !TransactionIdIsValid(estimate.deleted_by)});
}
