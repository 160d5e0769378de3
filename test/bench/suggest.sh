# shellcheck shell=bash
# retention_suggest looks at 10,000 tables

count=$((ROWS / 200))
set_fsync off
load "DO \$\$ BEGIN FOR n IN 1..$count LOOP
		EXECUTE format('CREATE TABLE t%1\$s AS SELECT * FROM events(100); CREATE INDEX ON t%1\$s (ts)', n);
		COMMIT;
	END LOOP; END \$\$"
set_fsync on

opened=$(sql -d original -c BEGIN -c 'DO $$ BEGIN PERFORM retention_suggest(); END $$' \
	-c "SELECT count(*) FROM pg_locks JOIN pg_class c ON c.oid = relation
		WHERE pid = pg_backend_pid() AND relnamespace = 'public'::regnamespace")
((opened == 0)) || die "$CASE: it opened $opened tables and indexes"
found=$(sql -d original -c "SELECT count(*) FROM retention_suggest() WHERE time_column = 'ts'")
((found == count)) || die "$CASE: it found the time of $found tables, not of $count"

# The seconds of CPU that the server logs for the statement.
cpu_seconds() {
	sql -d original -o /dev/null -c 'SET log_statement_stats = on' -c 'SET client_min_messages = log' -c "$1" 2>&1 |
		awk '/ s elapsed/ { seconds = $2 + $5 } END { print seconds }'
}

times=()
for ((run = 0; run < RUNS; run++)); do
	times+=("$(cpu_seconds 'SELECT count(*) FROM retention_suggest()')")
done
figure "CPU to suggest policies for $(with_commas "$count") tables, in a new session" "$(median "${times[@]}")" s 2
