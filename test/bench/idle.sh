# shellcheck shell=bash
# Nothing to do among 400 virtual partitions

DISTINCT='SELECT count(*) FROM (SELECT DISTINCT day FROM t) days'

# A scheduler's session has its caches filled.
# shellcheck disable=SC2034 # time_in reads it
WARM_UP=$PASS

load "CREATE TABLE t AS SELECT * FROM events($ROWS)" 'CREATE INDEX ON t (day)'
policy "partition_by => 'day', keep_if => 'day::integer > 20200000'"
compare 0.1 'SELECT DISTINCT' "$DISTINCT"
