# shellcheck shell=bash
# Ten times the leaves to drop, under the default max_locks_per_transaction

# prepare COUNT: as many leaves again stay.
prepare() {
	load 'CREATE TABLE t (id bigint, ts timestamptz, day text, tenant integer, payload text) PARTITION BY RANGE (ts)' \
		'CREATE INDEX ON t (ts)' "CALL bench.add_leaves($1 * 2)" "INSERT INTO t SELECT * FROM events($1 * 20)"
	policy "$BY_AGE$OPTIONS"
}

verify() {
	require_rows original $(($1 * 10))
}

count=$((ROWS / 2000 > 20 ? ROWS / 2000 : 20))
OPTIONS='' tenfold 'Dropping %s leaves' "$count"
OPTIONS=", partition_by => 'ts'" tenfold 'Dropping %s leaves under partition_by' "$count"
OPTIONS=', keep_last => 5' tenfold 'Dropping %s leaves under keep_last' "$count"
