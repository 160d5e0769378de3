/*
 * Listing a policy's units with the facts that a verdict needs.
 */
#ifndef RETENTION_LISTING_H
#define RETENTION_LISTING_H

#include "plan/plan.h"

/*
 * The columns of a listing.  Where units are ranked or have overrides, it is in order of dataset,
 * and oldest first within each.
 */
enum
{
	LISTED_TIME,
	LISTED_FLAGS,

	LISTED_HEAP = LISTED_FLAGS + 1, /* for rows */
	LISTED_XMIN,
	LISTED_TID,

	LISTED_ROWS = LISTED_FLAGS + 1, /* for partitions */
	LISTED_RUN,
	LISTED_VERDICT, /* the reason under which it was started, or NULL */

	LISTED_KEYS /* see listing_keys() */
};

extern List *listing_keys(const Rule *rule);
extern bool listing_omits_undated(const Rule *rule, TimestampTz cutoff);
extern char *listing_rows_sql(const Rule *rule, const char *subset, TimestampTz cutoff,
							  bool only_met, bool oldest_first);
extern Store *listing_partitions(const Rule *rule, PassPlan *plan, bool count);

#endif
