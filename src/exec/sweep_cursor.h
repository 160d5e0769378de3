/*
 * How far a sweep has come.  Processes that share a sweep claim their ranges here.
 */
#ifndef RETENTION_SWEEP_CURSOR_H
#define RETENTION_SWEEP_CURSOR_H

#include "storage/block.h"
#include "storage/spin.h"

#define MAX_TIME_LITERAL 256

typedef enum Cursor
{
	CURSOR_NONE, /* there is nothing to claim */
	CURSOR_INDEX,
	CURSOR_BLOCKS
} Cursor;

/* Where the unclaimed part of a heap starts. */
typedef struct Position
{
	Cursor cursor;
	Oid heap;
	Oid file;
	BlockNumber block;
	BlockNumber blocks;			 /* the heap's, when the sweep came to it */
	char time[MAX_TIME_LITERAL]; /* as a constant in SQL; empty at the start */
	uint64 turn;
} Position;

/* It holds no pointers, so it may lie in shared memory. */
typedef struct Front
{
	slock_t mutex;
	Position position;
} Front;

extern void front_init(Front *front, const Position *position);
extern Position front_read(Front *front);
extern void front_set(Front *front, const Position *position);
extern bool front_advance(Front *front, const Position *next);

#endif
