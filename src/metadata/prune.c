/*
 * Pruning the extension's own history, by retention.keep_passes and retention.keep_audit.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/period.h"
#include "base/settings.h"
#include "metadata/hold_sql.h"
#include "metadata/private.h"
#include "metadata/prune.h"
#include "metadata/standing.h"
#include "metadata/undo_chunk.h"

#define PRUNE_ROWS 5000

/* A pass that is marked as running stays, because its rows are not yet in its policy's total. */
static const char *const prune_passes =
	"DELETE FROM _retention.pass WHERE id = ANY (ARRAY(SELECT id FROM _retention.pass p "
	"WHERE started_at < $1 AND (finished_at < $1 OR finished_at IS NULL) AND (status <> 'running' "
	"OR NOT EXISTS (SELECT FROM _retention.policy_status s WHERE s.policy = p.policy)) "
	"ORDER BY started_at LIMIT $2 FOR UPDATE SKIP LOCKED))";

/*
 * pass_id rises with time, so the oldest entries are found without an index on the time.  The
 * entries of holds in force stay.  Each owner has one "prune" entry, which counts all that have
 * been pruned, and is replaced each time.
 */
static const char *const prune_audit =
	"WITH oldest AS (SELECT ctid FROM _retention.audit a WHERE action <> 'prune' AND "
	"(action <> 'hold' OR NOT EXISTS (SELECT FROM _retention.hold h WHERE "
	"h.id = " AUDITED_HOLD_ID " AND " HOLD_IS_IN_FORCE ")) ORDER BY pass_id LIMIT $2), "
	"gone AS (DELETE FROM _retention.audit WHERE ctid = ANY (ARRAY(SELECT ctid FROM _retention.audit "
	"WHERE at < $1 AND ctid = ANY (ARRAY(TABLE oldest)) AND NOT EXISTS (SELECT FROM _retention.pass p "
	"WHERE p.id = pass_id AND p.status = 'running' AND _retention.pass_is_alive(p.id)) "
	"FOR UPDATE SKIP LOCKED)) RETURNING owner::oid, 1::bigint AS entries), "
	"earlier AS (DELETE FROM _retention.audit WHERE ctid = ANY (ARRAY(SELECT ctid FROM _retention.audit "
	"WHERE action = 'prune' AND owner::oid IN (SELECT owner FROM gone) FOR UPDATE SKIP LOCKED)) "
	"RETURNING owner::oid, row_count), "
	"noted AS (INSERT INTO _retention.audit (pass_id, unit, relation, at, owner, action, reason, "
	"row_count, run_by, detail) SELECT nextval('_retention.pass_id'), 0, 'retention_audit', "
	"clock_timestamp(), owner, 'prune', 'keep_audit', sum(entries), session_user, "
	"format('entries pruned so far: %s; the last cutoff was %s', sum(entries), $1) "
	"FROM (TABLE gone UNION ALL TABLE earlier) e GROUP BY owner) "
	"SELECT FROM gone";

static bool
prune(const char *sql, const char *keep)
{
	return keep[0] != '\0' &&
		   catalog_query(sql, "zn", period_before(GetCurrentTimestamp(), period_parse(keep)),
						 PRUNE_ROWS)
				   ->processed == PRUNE_ROWS;
}

/* Delete one batch of what is too old.  True if there may be more. */
bool
prune_history(void)
{
	bool more_undo = undo_expire();
	bool more_passes;

	if (!standing_allows_pruning())
		return more_undo;
	more_passes = prune(prune_passes, setting_keep_passes);
	return prune(prune_audit, setting_keep_audit) || more_passes || more_undo;
}
