# shellcheck shell=bash
# retention_suggest looks at 10,000 tables

count=$((ROWS / 200))
load "DO \$\$ BEGIN FOR n IN 1..$count LOOP
		EXECUTE format('CREATE TABLE t%1\$s AS SELECT * FROM events(100); CREATE INDEX ON t%1\$s (ts)', n);
		COMMIT;
	END LOOP; END \$\$"

opened=$(sql -d original -c BEGIN -c 'DO $$ BEGIN PERFORM retention_suggest(); END $$' \
	-c "SELECT count(*) FROM pg_locks JOIN pg_class c ON c.oid = relation
		WHERE pid = pg_backend_pid() AND relnamespace = 'public'::regnamespace")
((opened == 0)) || die "$CASE: it opened $opened tables and indexes"
found=$(sql -d original -c "SELECT count(*) FROM retention_suggest() WHERE time_column = 'ts'")
((found == count)) || die "$CASE: it found the time of $found tables, not of $count"

times=()
for ((run = 0; run < RUNS; run++)); do
	times+=("$(time_in original 'SELECT count(*) FROM retention_suggest()')")
done
figure "Suggesting policies for $(with_commas "$count") tables, in a new session" "$(median "${times[@]}") / 1000" s 2
