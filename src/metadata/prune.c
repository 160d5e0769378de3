/*
 * Pruning the extension's own history, by retention.keep_passes and retention.keep_audit.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/period.h"
#include "base/settings.h"
#include "metadata/private.h"
#include "metadata/prune.h"

#define PRUNE_ROWS 5000

/* A pass that is marked as running has rows that its policy's total still lacks. */
static const char *const prune_passes =
	"DELETE FROM _retention.pass WHERE id = ANY (ARRAY(SELECT id FROM _retention.pass p "
	"WHERE started_at < $1 AND (finished_at < $1 OR finished_at IS NULL) AND (status <> 'running' "
	"OR NOT EXISTS (SELECT FROM _retention.policy_status s WHERE s.policy = p.policy)) "
	"ORDER BY started_at LIMIT $2 FOR UPDATE SKIP LOCKED))";

/* Numbers rise with time, so the oldest entries are found without an index on the time. */
static const char *const prune_audit =
	"DELETE FROM _retention.audit WHERE ctid = ANY (ARRAY(SELECT ctid FROM _retention.audit "
	"WHERE at < $1 AND ctid = ANY (ARRAY(SELECT ctid FROM _retention.audit ORDER BY pass_id "
	"LIMIT $2)) AND NOT _retention.pass_is_alive(pass_id) FOR UPDATE SKIP LOCKED))";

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
	bool more_passes = prune(prune_passes, setting_keep_passes);

	return prune(prune_audit, setting_keep_audit) || more_passes;
}
