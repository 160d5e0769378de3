/*
 * The rows of _retention.undo.  Each is a chunk: some purged rows of one table.
 */
#ifndef RETENTION_UNDO_CHUNK_H
#define RETENTION_UNDO_CHUNK_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "base/store.h"

/* What a stored column is for.  The first two are for rows, the others for replaced references. */
#define ROLE_VALUE 'v'
#define ROLE_UNIT 'u'	  /* rows with the same values here are one unit */
#define ROLE_KEY 'k'	  /* finds the row, and is part of a unique key */
#define ROLE_LIKENESS 'i' /* finds the row in a table without a unique key */
#define ROLE_OLD 'o'	  /* the value that was replaced */
#define ROLE_NEW 'n'	  /* what replaced it */

/* The kinds of stored link. */
#define LINK_FOLLOWS 'f' /* the rows went because their parents did */
#define LINK_REFERS 'r'	 /* they only need their parents */

/* As a chunk's batch: its units may span batches, so the whole pass is restored together. */
#define WHOLE_PASS 0

typedef struct Chunk
{
	int64 id;
	const char *policy;
	Oid root; /* the policy's table */
	int64 pass_id;
	int64 batch;
	TimestampTz purged_at;
	TimestampTz until;

	Oid relid;
	int number; /* Table.number at the time */
	List *columns;
	List *forms;
	char *roles;  /* a letter for each column */
	List *links;  /* kind, parent's number, then pairs of positions: "f 0 1=2" */
	List *leaves; /* how to make the dropped leaf that had the rows */
	int encoding;
	int count;

	int first; /* in an UndoGroup: the number of its first row */
} Chunk;

extern int64 chunk_new_batch(void);
extern void chunk_insert(const Chunk *chunk, const StringInfoData *data);
extern List *chunks_of_batch(int64 pass_id, int64 batch);
extern List *chunks_of_tables(const List *relids, int64 pass_id);
extern List *chunks_with_leaves(Oid root);
extern StringInfoData chunk_data(const Chunk *chunk);
extern void chunk_replace_data(const Chunk *chunk, const StringInfoData *data, int count);
extern void chunk_delete(const Chunk *chunk);
extern bool chunk_has_references(const Chunk *chunk);
extern bool chunk_has_later_batch(const Chunk *chunk, const List *relids);
extern bool chunks_lock(Oid root, bool wait);

/* undo_expire.c */
extern bool undo_expire(void);

#endif
