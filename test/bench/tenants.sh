# shellcheck shell=bash
# Ten times the tenants in retention_health, each with a table, a policy and a hold

# shellcheck disable=SC2034 # tenfold runs it
PASS='SELECT * FROM retention_health'

# prepare COUNT
prepare() {
	load "DO \$\$ BEGIN FOR n IN 1..$1 LOOP
			EXECUTE format('CREATE TABLE t%s (id bigint, ts timestamptz)', n);
			PERFORM retention_add_policy(('t' || n)::regclass, $BY_AGE), retention_hold(('t' || n)::regclass, 'a dispute', 'id = 1');
			COMMIT;
		END LOOP; END \$\$"
}

verify() {
	[[ $(grep -c 'never run' "$WORK/timing") == "$1" ]] || die "$CASE: retention_health does not show $1 new policies"
}

tenfold 'retention_health over %s tenants' $((ROWS / 1000))
