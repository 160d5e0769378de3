# shellcheck shell=bash
# As ordered, and the rows are added to daily totals

TOTALS='INSERT INTO totals SELECT day, tenant, count(*), sum(id) FROM purged GROUP BY day, tenant
	ON CONFLICT (day, tenant) DO UPDATE SET events = totals.events + excluded.events, ids = totals.ids + excluded.ids'

load_events
load 'CREATE TABLE totals (day text, tenant integer, events bigint, ids numeric, PRIMARY KEY (day, tenant))'
policy "$BY_AGE, on_purge => '$TOTALS'"
compare 1.1 'one DELETE that feeds an INSERT' "WITH purged AS ($DELETE RETURNING *) $TOTALS"
