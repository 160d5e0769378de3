/*
 * Reading and writing _retention.undo.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "metadata/undo_chunk.h"
#include "metadata/undo_format.h"

/* This leaves out the chunks of a table that a restore has not brought back. */
#define SELECT_CHUNKS                                                                              \
	"SELECT id, policy_relation::oid, relation::oid, table_number, columns, forms, roles, links, " \
	"leaves, pg_char_to_encoding(encoding::name), row_count, format, policy, pass_id, batch "      \
	"FROM _retention.undo "                                                                        \
	"WHERE EXISTS (SELECT FROM pg_class c WHERE c.oid = relation) AND "

int64
chunk_new_batch(void)
{
	return rows_int(catalog_query("SELECT nextval('_retention.entry_id')", ""), 0, 0);
}

void
chunk_insert(const Chunk *chunk, const StringInfoData *data)
{
	catalog_query(
		"INSERT INTO _retention.undo (policy, policy_relation, pass_id, batch, purged_at, "
		"restorable_until, relation, table_number, columns, forms, roles, links, leaves, encoding, "
		"row_count, format, data) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
		"toiizzonTTtTTtnnB", chunk->policy, chunk->root, chunk->pass_id, chunk->batch,
		chunk->purged_at, chunk->until, chunk->relid, chunk->number, chunk->columns, chunk->forms,
		chunk->roles, chunk->links, chunk->leaves, GetDatabaseEncodingName(), chunk->count,
		UNDO_FORMAT, cstring_to_text_with_len(data->data, data->len));
}

static List *
read_chunks(const Rows *rows)
{
	List *chunks = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		Chunk *chunk = palloc(sizeof(Chunk));

		if (rows_int(rows, i, 11) != UNDO_FORMAT)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the undo store has rows in format %s, which this version cannot read",
						   rows_text(rows, i, 11)),
					errhint("Install the version of retention that purged them."));
		*chunk = (Chunk){.id = rows_int(rows, i, 0),
						 .policy = rows_text(rows, i, 12),
						 .root = rows_oid(rows, i, 1),
						 .pass_id = rows_int(rows, i, 13),
						 .batch = rows_int(rows, i, 14),
						 .relid = rows_oid(rows, i, 2),
						 .number = (int) rows_int(rows, i, 3),
						 .columns = rows_text_list(rows, i, 4),
						 .forms = rows_text_list(rows, i, 5),
						 .roles = rows_text(rows, i, 6),
						 .links = rows_text_list(rows, i, 7),
						 .leaves = rows_text_list(rows, i, 8),
						 .encoding = (int) rows_int(rows, i, 9),
						 .count = (int) rows_int(rows, i, 10)};
		if (list_length(chunk->forms) != list_length(chunk->columns) ||
			(int) strlen(chunk->roles) != list_length(chunk->columns) || chunk->count < 0 ||
			chunk->encoding < 0)
			format_report_damage();
		chunks = lappend(chunks, chunk);
	}
	return chunks;
}

/* The chunks of one batch: parents first, and replaced references last. */
List *
chunks_of_batch(int64 pass_id, int64 batch)
{
	return read_chunks(catalog_query(
		SELECT_CHUNKS "pass_id = $1 AND batch = $2 ORDER BY roles ~ 'o', table_number, id", "ii",
		pass_id, batch));
}

/* The chunks that hold rows of these tables.  A pass_id of 0 stands for any pass. */
List *
chunks_of_tables(const List *relids, int64 pass_id)
{
	return read_chunks(catalog_query(SELECT_CHUNKS "relation = ANY ($1) AND $2 IN (0, pass_id) AND "
												   "roles !~ 'o' AND row_count > 0 ORDER BY id",
									 "Oi", relids, pass_id));
}

/* One chunk for each dropped leaf of the table, starting with the last to be dropped. */
List *
chunks_with_leaves(Oid root)
{
	return read_chunks(catalog_query(
		SELECT_CHUNKS "id IN (SELECT max(id) FROM _retention.undo WHERE relation = $1 AND "
					  "leaves <> '{}' GROUP BY leaves) ORDER BY id DESC",
		"o", root));
}

/*
 * Read the chunk's rows.  Fails if some have been taken out since it was listed, which can happen
 * unless the caller holds chunks_lock().
 */
StringInfoData
chunk_data(const Chunk *chunk)
{
	Rows *rows = catalog_query("SELECT data FROM _retention.undo WHERE id = $1 AND row_count = $2",
							   "in", chunk->id, chunk->count);
	bytea *data;

	if (rows->count == 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("rows left the undo store while it was being read"), errhint("Try again."));
	data = DatumGetByteaPP(rows_datum(rows, 0, 0, &(bool){false}));
	return (StringInfoData){.data = VARDATA_ANY(data), .len = (int) VARSIZE_ANY_EXHDR(data)};
}

void
chunk_replace_data(const Chunk *chunk, const StringInfoData *data, int count)
{
	catalog_query("UPDATE _retention.undo SET data = $2, row_count = $3 WHERE id = $1", "iBn",
				  chunk->id, cstring_to_text_with_len(data->data, data->len), count);
}

void
chunk_delete(const Chunk *chunk)
{
	catalog_query("DELETE FROM _retention.undo WHERE id = $1", "i", chunk->id);
}

bool
chunk_has_references(const Chunk *chunk)
{
	return strchr(chunk->roles, ROLE_OLD) != NULL;
}

/* Has another batch stored rows of these tables since the chunk was written? */
bool
chunk_has_later_batch(const Chunk *chunk, const List *relids)
{
	return catalog_query("SELECT FROM _retention.undo WHERE relation = ANY ($1) AND id > $2 AND "
						 "(pass_id, batch) <> ($3, $4) AND roles !~ 'o' AND row_count > 0 LIMIT 1",
						 "Oiii", relids, chunk->id, chunk->pass_id, chunk->batch)
			   ->count > 0;
}

/*
 * Whoever takes rows out of what the policies of a table have stored holds this lock until it
 * commits.  Purges only add chunks, and do not take it.
 */
bool
chunks_lock(Oid root, bool wait)
{
	LOCKTAG tag = lock_tag(LOCK_UNDO, root);

	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}
