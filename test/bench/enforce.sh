# shellcheck shell=bash
# Single-row writes to a table with 1,000 enforced holds

HOLDS=1000
writes=$((ROWS / 50))

# Each transaction takes the next row.  No row that is written is held.
for table in free held; do
	next='\set id :id + 1'
	printf '%s\n' "$next" "INSERT INTO $table VALUES (:id + $ROWS, 0)" >"$WORK/insert.$table"
	printf '%s\n' "$next" "UPDATE $table SET tenant = tenant + 1 WHERE id = :id" >"$WORK/update.$table"
	printf '%s\n' "$next" "DELETE FROM $table WHERE id = :id" >"$WORK/delete.$table"
	load "CREATE TABLE $table (id bigint PRIMARY KEY, tenant integer)" \
		"INSERT INTO $table SELECT n, n FROM generate_series(1, $ROWS) n"
done

# time_writes KIND: prints the mean latency on the held table over that on the free one.  One session
# writes to both in random order, so that noise hits both alike.  Waiting for the disk would hide the cost.
time_writes() {
	PGOPTIONS='-c synchronous_commit=off' pgbench -n -M prepared -t "$writes" -D id="$HOLDS" -f "$WORK/$1.free" -f "$WORK/$1.held" \
		--log --log-prefix "$WORK/latencies" copy >/dev/null
	awk '{ sum[$4] += $3; count[$4]++ } END { print sum[1] / count[1] / (sum[0] / count[0]) }' "$WORK"/latencies.*
	rm "$WORK"/latencies.*
}

inserts=() updates=() deletes=()
for ((run = 0; run < RUNS; run++)); do
	fresh_copy
	sql -d copy -o /dev/null -c "SELECT retention_hold('held', 'case ' || n, 'tenant = ' || n, enforce => true)
		FROM generate_series(1, $HOLDS) n"
	inserts[run]=$(time_writes insert)
	updates[run]=$(time_writes update)
	deletes[run]=$(time_writes delete)
	! sql -d copy -c 'DELETE FROM held WHERE id = 1' 2>/dev/null || die "$CASE: a held row was deleted"
done

figure 'An insert into a table with 1,000 enforced holds, against none' "$(median "${inserts[@]}")" times 1.05
figure 'An update of one row there' "$(median "${updates[@]}")" times 1.2
figure 'A delete of one row there' "$(median "${deletes[@]}")" times 1.2
