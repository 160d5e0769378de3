/*
 * Fragments of SQL about stored holds.
 */
#ifndef RETENTION_HOLD_SQL_H
#define RETENTION_HOLD_SQL_H

/* For a row of _retention.hold; never NULL.  A clock that is in doubt ends no hold. */
#define HOLD_IS_IN_FORCE                                                                           \
	"released_at IS NULL AND (until IS NULL OR until > clock_timestamp() OR "                      \
	"(until > (SELECT _retention.clock_doubt_since())) IS TRUE)"

/* For an audit entry of a hold or a release: the hold's id. */
#define AUDITED_HOLD_ID "substring(detail FROM '^hold (\\d{1,18})')::bigint"

#endif
