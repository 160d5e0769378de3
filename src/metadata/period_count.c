/*
 * How many periods overrides_from gave at a policy's last complete pass.
 *
 * A pass stops if it finds fewer than half as many.  The table that the query reads may be in the
 * middle of a reload, and the missing datasets would fall back on the policy's own period.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/sqltext.h"
#include "metadata/period_count.h"
#include "metadata/private.h"

#define SHORTFALL "overrides_from gives only "

/* Why a pass that finds this many must stop, or NULL. */
char *
period_count_shortfall(const char *policy, int64 count)
{
	Rows *before = catalog_query("SELECT period_count FROM _retention.policy_status "
								 "WHERE policy = $1 AND period_count > $2 * 2",
								 "ti", policy, count);

	if (before->count == 0)
		return NULL;
	return psprintf(
		SHORTFALL "%s, and gave " INT64_FORMAT
				  " at the last complete pass; if that is meant, call retention_resume(%s)",
		count_text(count, "period", "periods"), rows_int(before, 0, 0), quote_literal_cstr(policy));
}

void
period_count_save(const char *policy, int64 count)
{
	catalog_query("UPDATE _retention.policy_status SET period_count = $2 "
				  "WHERE policy = $1 AND period_count <> $2",
				  "ti", policy, count);
}

/* End a stop for too few periods.  False if the policy is in none. */
bool
period_count_accept(const char *policy)
{
	return catalog_query(
			   "UPDATE _retention.policy_status "
			   "SET period_count = 0, last_status = NULL, last_detail = NULL "
			   "WHERE policy = $1 AND last_status = 'stopped' AND strpos(last_detail, $2) > 0",
			   "tt", policy, SHORTFALL)
			   ->processed > 0;
}
