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

#define TIE_NULL "NULL" /* the value of rows that have none */

/* How much of a piece an attempt has taken. */
typedef enum Extent
{
	EXTENT_POSTPONED, /* nothing: the batch has written to another server */
	EXTENT_REHEARSED, /* all, and that was undone */
	EXTENT_PART,	  /* one server's rows, and other servers have more */
	EXTENT_REST
} Extent;

/*
 * What one statement for each heap takes: a partition, or some rows that a dataset has on one
 * server.  Servers are named by their OIDs, and this one by InvalidOid.
 */
typedef struct Piece
{
	Unit unit; /* the partition, or the first of the rows; "rows" counts them all */
	char *key; /* a condition on "t" for its partition or dataset; NULL for the whole table */
	bool retried;
	int64 refused_at; /* for a referenced one: the rows that the pass had taken by then */

	/* For rows. */
	List *ties;
	Oid server;

	/* For a partition, which takes a batch for each of its foreign servers. */
	RunKey audit_key;
	bool rehearsed;		/* all of them together have let it go */
	List *served;		/* those that have committed their part */
	int64 taken;		/* the rows of those parts */
	int64 taken_digest; /* and their digest; see exports.c */

	/* What came of the last attempt. */
	Reason verdict; /* why it stays, or REASON_NONE */
	Extent extent;	/* without a verdict */
	int64 found;	/* the rows that were to be changed */
	int64 held;		/* the rows that a hold keeps */
	int64 changed;
} Piece;

/* What all pieces of a plan share. */
typedef struct PieceContext
{
	Work *work;
	const PassPlan *plan;
	int64 unit_base;	 /* added to units' numbers in the audit */
	const List *holds;	 /* in force during this step */
	const List *effects; /* from remote_cascades() */
	List *written;		 /* the foreign servers that this step has changed */
	bool values_match;	 /* the servers find their rows by the values that they send */
} PieceContext;

extern bool piece_keepers_exist(PieceContext *context, int64 dataset);
extern bool piece_may_write(const PieceContext *context, Oid server);
extern ErrorData *piece_attempt(PieceContext *context, Piece *piece);

#endif
