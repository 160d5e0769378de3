/*
 * The shared memory through which backends, the launcher and workers talk.
 */
#ifndef RETENTION_SHMEM_H
#define RETENTION_SHMEM_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "base/settings.h"

#define MAX_CHANGES 64
#define MAX_WRITES 1024

typedef enum SeatState
{
	SEAT_FREE,
	SEAT_RESERVED, /* its worker has not started yet */
	SEAT_TAKEN,
	SEAT_LEFT /* the launcher has yet to read it */
} SeatState;

/* One worker's place. */
typedef struct Seat
{
	SeatState state;
	Oid database;
	Oid relid;			  /* the table of the pass that it runs, or InvalidOid */
	TimestampTz next_due; /* when the database needs another worker */
	bool in_the_way;	  /* another policy of the database waits for a table */
	bool finished;		  /* it ended by itself, so next_due is final */
} Seat;

/* Committed writes to one table that no worker has heard of yet. */
typedef struct Write
{
	Oid database;
	Oid relid; /* InvalidOid stands for every table */
	TimestampTz first;
	pg_atomic_uint64 last; /* may be set under a shared lock */
} Write;

typedef struct Board
{
	LWLock *lock;

	Latch *launcher; /* NULL while there is none */
	TimestampTz seen_at;
	bool out_of_processes; /* the server refused the last worker */
	bool seat_wanted;	   /* a database is due, and can get no worker */
	Seat seats[MAX_WORKERS];

	int change_count; /* above MAX_CHANGES: any database may have changed */
	Oid changes[MAX_CHANGES];

	int write_count;
	Write writes[MAX_WRITES];
} Board;

/* NULL unless the library is preloaded. */
extern Board *board;

extern void board_request(void);
extern void board_wake_launcher(void);
extern int64 board_gap(void);

extern void board_post_change(void);
extern void board_post_write(Oid relid);
extern TimestampTz board_write_due(Write *write);
extern List *board_take_writes(Oid database, TimestampTz due_by);

#endif
