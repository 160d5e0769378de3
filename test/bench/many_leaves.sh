# shellcheck shell=bash
# Half of 2,000 leaves expire, under the default max_locks_per_transaction

count=$((ROWS / 2000))
count=$((count * 2))
load 'CREATE TABLE t (id bigint, ts timestamptz, day text, tenant integer, payload text) PARTITION BY RANGE (ts)' \
	'CREATE INDEX ON t (ts)' "CALL bench.add_leaves($count)" "INSERT INTO t SELECT * FROM events($count * 10)"
policy "$BY_AGE"
watch_pass original
require_rows original $((count * 5))
figure "Dropping half of $(with_commas "$count") leaves, with the default lock limit" "$MILLISECONDS / 1000" s
