# shellcheck shell=bash
# Single-row writes to a table with 1,000 enforced holds

HOLDS=1000
writes=$((ROWS / 100 > 100 ? ROWS / 100 : 100))

# Each transaction takes the next row.  No row that is written is held.
next='\set id :id + 1'
printf '%s\n' "$next" "INSERT INTO t VALUES (:id + $ROWS, 0)" >"$WORK/insert"
printf '%s\n' "$next" 'UPDATE t SET tenant = tenant + 1 WHERE id = :id' >"$WORK/update"
printf '%s\n' "$next" 'DELETE FROM t WHERE id = :id' >"$WORK/delete"

# time_writes NAME: adds each kind's mean latency to the file KIND.NAME.
time_writes() {
	local kind
	for kind in insert update delete; do
		pgbench -n -M prepared -t "$writes" -D id="$HOLDS" -f "$WORK/$kind" copy |
			awk '/^tps/ { print 1000 / $3 }' >>"$WORK/$kind.$1"
	done
}

median_of() {
	local values
	mapfile -t values <"$WORK/$1"
	median "${values[@]}"
}

load 'CREATE TABLE t (id bigint PRIMARY KEY, tenant integer)' "INSERT INTO t SELECT n, n FROM generate_series(1, $ROWS) n"
for ((run = 0; run < RUNS; run++)); do
	fresh_copy
	time_writes free
	fresh_copy
	sql -d copy -o /dev/null -c "SELECT retention_hold('t', 'case ' || n, 'tenant = ' || n, enforce => true)
		FROM generate_series(1, $HOLDS) n"
	time_writes held
	! sql -d copy -c 'DELETE FROM t WHERE id = 1' 2>/dev/null || die "$CASE: a held row was deleted"
done

figure 'An insert into a table with 1,000 enforced holds, against none' "$(median_of insert.held) / $(median_of insert.free)" times 1.05
figure 'An update of one row there' "$(median_of update.held) / $(median_of update.free)" times 1.2
figure 'A delete of one row there' "$(median_of delete.held) / $(median_of delete.free)" times 1.2
