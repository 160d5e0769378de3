/*
 * Whether a standby is further behind than retention.max_replica_lag.
 *
 * The server's replay_lag changes only when a standby replies.  It stays high for a while after a
 * standby has caught up, and stays low if one hangs.  So it counts only while WAL is outstanding,
 * and the pass also times the WAL that it has seen go out.
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "pass/replica_lag.h"

/* Over the standbys that have WAL to replay. */
typedef struct Backlog
{
	XLogRecPtr replayed; /* by the slowest */
	XLogRecPtr sent;
	TimeOffset reported_lag;
} Backlog;

/* Does this WAL sender serve a physical standby?  That of a logical subscriber has a database. */
static bool
serves_standby(pid_t pid)
{
	const PGPROC *process = BackendPidGetProc(pid);

	return process != NULL && !OidIsValid(process->databaseId);
}

static Backlog
read_backlog(void)
{
	Backlog backlog = {PG_UINT64_MAX, InvalidXLogRecPtr, 0};

	for (int i = 0; i < max_wal_senders; i++)
	{
		WalSnd *shared = &WalSndCtl->walsnds[i];
		WalSnd sender;

		SpinLockAcquire(&shared->mutex);
		sender = *shared;
		SpinLockRelease(&shared->mutex);

		/* Backups and pg_receivewal replay nothing. */
		if (sender.pid == 0 || XLogRecPtrIsInvalid(sender.apply) ||
			sender.apply >= sender.sentPtr || !serves_standby(sender.pid))
			continue;
		backlog.replayed = Min(backlog.replayed, sender.apply);
		backlog.sent = Max(backlog.sent, sender.sentPtr);
		backlog.reported_lag = Max(backlog.reported_lag, sender.applyLag);
	}
	return backlog;
}

/* Is some standby too far behind?  Call it often, with the same watch. */
bool
replica_lag_is_exceeded(LagWatch *watch)
{
	TimeOffset limit = setting_max_replica_lag * INT64CONST(1000);
	TimestampTz now;
	Backlog backlog;

	if (limit == 0)
		return false;
	now = GetCurrentTimestamp();
	backlog = read_backlog();
	while (watch->count > 0 && watch->marks[0].sent <= backlog.replayed)
		memmove(&watch->marks[0], &watch->marks[1], --watch->count * sizeof(watch->marks[0]));
	if (XLogRecPtrIsInvalid(backlog.sent))
		return false;
	if (watch->count == 0 ||
		(watch->count < LAG_MARKS && now - watch->marks[watch->count - 1].at > limit / LAG_MARKS))
	{
		watch->marks[watch->count].sent = backlog.sent;
		watch->marks[watch->count++].at = now;
	}
	return Max(backlog.reported_lag, now - watch->marks[0].at) > limit;
}
