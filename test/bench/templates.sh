# shellcheck shell=bash
# 2,000 tenants of one template have nothing to do

count=$((ROWS / 1000))
all="CALL retention_apply_batched(as_of => '2025-01-01Z')"
set_fsync off
load "DO \$\$ BEGIN FOR n IN 1..$count LOOP
		EXECUTE format('CREATE SCHEMA tenant_%1\$s; CREATE TABLE tenant_%1\$s.t AS SELECT id, ts FROM events(100);
			CREATE INDEX ON tenant_%1\$s.t (ts)', n);
		COMMIT;
	END LOOP; END \$\$"
load "SELECT retention_add_policy('tenant_1.t', $BY_AGE), retention_use_as_template('tenant_1.t', 'tenant_*')" \
	"SELECT retention_resume(policy) FROM retention_policies WHERE template IS NOT NULL"
set_fsync on

times=()
for ((run = 0; run < RUNS; run++)); do
	times+=("$(time_in original "$all")")
done
require_done original
served=$(sql -d original -c "SELECT count(*) FROM retention_health WHERE state = 'ok'")
((served == count)) || die "$CASE: it served $served tenants, not $count"
figure "Each of $(with_commas "$count") idle tenants, in a new session" "$(median "${times[@]}") / $count" ms 2
