/*
 * Filling chunks of the undo store with rows.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "metadata/undo_format.h"
#include "metadata/undo_writer.h"

#define CHUNK_BYTES (240 * 1024) /* larger buffers cost more in page faults than they save */

struct ChunkWriter
{
	Chunk chunk; /* the one being filled */
	ValueWriter *columns;
	StringInfoData data;
	MemoryContext scratch; /* emptied after each chunk */
};

/* Begin as many chunks like "model" as the rows will need.  "types" are those of its columns. */
ChunkWriter *
chunk_writer_open(Chunk model, const List *types)
{
	ChunkWriter *writer = palloc(sizeof(ChunkWriter));
	ListCell *cell;

	Assert(model.count == 0 && list_length(types) == list_length(model.columns));
	writer->chunk = model;
	writer->columns = palloc(sizeof(ValueWriter) * list_length(types));
	foreach(cell, types)
	{
		ValueWriter *column = &writer->columns[foreach_current_index(cell)];

		format_begin_writing(column, lfirst_oid(cell));
		writer->chunk.forms = lappend(writer->chunk.forms, unconstify(char *, column->form));
	}
	initStringInfo(&writer->data);
	writer->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention undo", ALLOCSET_DEFAULT_SIZES);
	return writer;
}

static void
insert_chunk(ChunkWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);

	chunk_insert(&writer->chunk, &writer->data);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
	resetStringInfo(&writer->data);
	writer->chunk.count = 0;
}

/* Add a row.  See format_needs_settings() for the settings that must be in force. */
void
chunk_writer_add(ChunkWriter *writer, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);
	int width = list_length(writer->chunk.columns);

	for (int i = 0; i < width; i++)
		format_write(&writer->columns[i], &writer->data, values[i], nulls[i]);
	MemoryContextSwitchTo(caller);
	writer->chunk.count++;
	if (writer->data.len >= CHUNK_BYTES)
		insert_chunk(writer);
}

/* Store the last chunk.  With "even_none", also if it has no rows. */
void
chunk_writer_close(ChunkWriter *writer, bool even_none)
{
	if (writer->chunk.count > 0 || even_none)
		insert_chunk(writer);
	MemoryContextDelete(writer->scratch);
	pfree(writer->data.data);
}
