# shellcheck shell=bash
# 1,000 policies have nothing to do

count=$((ROWS / 2000))
all="CALL retention_apply_batched(as_of => '2025-01-01Z')"
load "DO \$\$ BEGIN FOR n IN 1..$count LOOP
		EXECUTE format('CREATE TABLE t%1\$s AS SELECT id, ts FROM events(100); CREATE INDEX ON t%1\$s (ts)', n);
		PERFORM retention_add_policy(('t' || n)::regclass, $BY_AGE);
		COMMIT;
	END LOOP; END \$\$"

times=()
for ((run = 0; run < RUNS; run++)); do
	times+=("$(time_in original "$all")")
done
require_done original
figure "Each of $(with_commas "$count") idle policies, in a new session" "$(median "${times[@]}") / $count" ms 2
