/*
 * How far a sweep has come.  Processes that share a sweep claim their ranges here.
 */
#ifndef RETENTION_SWEEP_CURSOR_H
#define RETENTION_SWEEP_CURSOR_H

#include "storage/block.h"
#include "storage/spin.h"

#define MAX_TIME_LITERAL 256

typedef enum ScanKind
{
	SCAN_NONE, /* there is nothing to claim */
	SCAN_INDEX,
	SCAN_BLOCKS
} ScanKind;

/* Where the unclaimed part of a heap starts. */
typedef struct SweepPosition
{
	ScanKind scan;
	Oid heap;
	Oid file;
	BlockNumber block;
	BlockNumber blocks;			 /* the heap's, when the sweep came to it */
	char time[MAX_TIME_LITERAL]; /* as a constant in SQL; empty at the start */
	uint64 turn;
} SweepPosition;

/* It holds no pointers, so it may lie in shared memory. */
typedef struct SweepCursor
{
	slock_t mutex;
	SweepPosition position;
} SweepCursor;

extern void sweep_cursor_init(SweepCursor *cursor, const SweepPosition *position);
extern SweepPosition sweep_cursor_read(SweepCursor *cursor);
extern void sweep_cursor_set(SweepCursor *cursor, const SweepPosition *position);
extern bool sweep_cursor_advance(SweepCursor *cursor, const SweepPosition *next);

#endif
