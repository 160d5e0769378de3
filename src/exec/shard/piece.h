/*
 * Judging and changing one piece of a table that has rows on other servers.
 */
#ifndef RETENTION_SHARD_PIECE_H
#define RETENTION_SHARD_PIECE_H

#include "exec/work.h"

/* Due rows of one dataset that have the same value for their time, and so go together. */
typedef struct Tie
{
	char *value; /* as a constant in SQL */
	TimestampTz time;
	int64 rows;
} Tie;

/* What one statement for each heap takes: a partition, or some rows of a dataset. */
typedef struct Piece
{
	Unit unit;	/* the partition, or the first of the rows; "rows" counts them all */
	char *key;	/* a condition on "t" for its partition or dataset; NULL for the whole table */
	List *ties; /* for rows */
	RunKey audit_key;
	bool retried;

	/* What came of it. */
	Reason verdict; /* why it stays, or REASON_NONE */
	int64 found;	/* the rows that were to be changed */
	int64 changed;
	char *target;
} Piece;

/* What all pieces of a plan share. */
typedef struct PieceContext
{
	Work *work;
	const PassPlan *plan;
	int64 unit_base;   /* added to units' numbers in the audit */
	const List *holds; /* in force during this step */
	bool values_match; /* the servers find their rows by the values that they send */
} PieceContext;

extern bool piece_keepers_exist(PieceContext *context, int64 dataset);
extern ErrorData *piece_attempt(PieceContext *context, Piece *piece);

#endif
