/*
 * Filling chunks of the undo store with rows.
 */
#ifndef RETENTION_UNDO_WRITER_H
#define RETENTION_UNDO_WRITER_H

#include "metadata/undo_chunk.h"

typedef struct ChunkWriter ChunkWriter;

extern ChunkWriter *chunk_writer_open(Chunk model, const List *types);
extern void chunk_writer_add(ChunkWriter *writer, const Datum *values, const bool *nulls);
extern void chunk_writer_close(ChunkWriter *writer, bool even_none);

#endif
