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

#define MAX_SLOTS (MAX_WORKERS + 1) /* one is for the extra worker */
#define MAX_CHANGES 64
#define MAX_WRITES 1024

typedef enum WorkerSlotState
{
	SLOT_FREE,
	SLOT_RESERVED, /* its worker has not started yet */
	SLOT_TAKEN,
	SLOT_LEFT /* the launcher has yet to read it */
} WorkerSlotState;

/* What another process wants of a worker, in rising order of urgency. */
typedef enum WorkerOrder
{
	ORDER_NONE,
	ORDER_GIVE_WAY, /* end after the current batch */
	ORDER_GIVE_WAY_NOW,
	ORDER_DISABLED /* retention.enabled is off; end at once */
} WorkerOrder;

/* The state of one worker. */
typedef struct WorkerSlot
{
	WorkerSlotState state;
	Oid database;
	Oid relid;			  /* the table of the pass that it runs, or InvalidOid */
	TimestampTz next_due; /* when the database needs another worker */
	bool in_the_way;	  /* another policy of the database waits for a table */
	bool finished;		  /* it ended by itself, so next_due is final */
	pid_t pid;
	WorkerOrder order;
	bool extra; /* beyond retention.max_workers; starts no pass until another has left */

	/* While "relid" is set. */
	Oid owner;
	TimestampTz pass_started;
	TimestampTz turn_ends; /* until then it keeps the slot, if there is no other */
} WorkerSlot;

/* Committed writes to one table that no worker has heard of yet. */
typedef struct Write
{
	Oid database;
	Oid relid; /* InvalidOid stands for every table */
	TimestampTz first;
	pg_atomic_uint64 last; /* may be set under a shared lock */
} Write;

typedef struct WorkerShmem
{
	LWLock *lock;

	Latch *launcher; /* NULL while there is none */
	TimestampTz seen_at;
	bool out_of_processes; /* the server refused the last worker */
	bool slot_wanted;	   /* a database is due, and can get no worker */
	WorkerSlot slots[MAX_SLOTS];

	int change_count; /* above MAX_CHANGES: any database may have changed */
	Oid changes[MAX_CHANGES];

	int write_count;
	Write writes[MAX_WRITES];
} WorkerShmem;

/* NULL unless the library is preloaded. */
extern WorkerShmem *shmem;

extern void worker_shmem_request(void);
extern void shmem_wake_launcher(void);
extern int64 shmem_gap(void);

extern void shmem_give_order(WorkerSlot *slot, WorkerOrder order);
extern int shmem_workers_of(Oid owner);
extern WorkerSlot *shmem_slot_to_free(void);

extern void shmem_post_change(void);
extern void shmem_post_write(Oid relid);
extern TimestampTz shmem_write_due(Write *write);
extern List *shmem_take_writes(Oid database, TimestampTz due_by);

#endif
