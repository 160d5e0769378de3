/*
 * Telling the launcher what a transaction did, once it has committed.
 *
 * This runs in the application's writes, so it allocates nothing and waits for no transaction.
 */
#include "postgres.h"

#include "access/xact.h"

#include "worker/notify.h"
#include "worker/shmem.h"

#define MAX_TABLES 64

typedef struct Written
{
	Oid relid;				/* InvalidOid stands for every table */
	SubTransactionId first; /* rises along the array */
} Written;

static bool changed = false;
static Written written[MAX_TABLES];
static int written_count = 0;

/*
 * Post what a committed transaction did.  COMMIT PREPARED calls no callback, so a prepared
 * transaction posts when it is prepared.
 */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
	{
		if (changed)
			shmem_post_change();
		for (int i = 0; i < written_count; i++)
			shmem_post_write(written[i].relid);
	}
	else if (event != XACT_EVENT_ABORT)
		return;
	changed = false;
	written_count = 0;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
					  void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && written_count > 0 &&
		   written[written_count - 1].first >= ending)
		written_count--;
}

static void
watch_transactions(void)
{
	static bool watching = false;

	if (watching)
		return;
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	watching = true;
}

/* Note that this transaction changes the database's schedule. */
void
notify_change(void)
{
	watch_transactions();
	changed = true;
}

/* Note that this transaction writes to the table. */
void
notify_write(Oid relid)
{
	if (shmem == NULL || written_count == MAX_TABLES)
		return;
	for (int i = 0; i < written_count; i++)
	{
		if (written[i].relid == relid)
			return;
	}
	watch_transactions();
	written[written_count] = (Written){written_count < MAX_TABLES - 1 ? relid : InvalidOid,
									   GetCurrentSubTransactionId()};
	written_count++;
}
