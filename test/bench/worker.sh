#!/bin/bash
# Measures what after_write costs single-row inserts, and the memory of launcher and worker.
#
# Usage: test/bench/worker.sh [--quick] [after_write | memory]...
set -euo pipefail

# shellcheck source=scripts/lib/server.sh
. "$(dirname "$0")/../../scripts/lib/server.sh"

rounds=200 passes=10000 cases=()
for argument; do
	case $argument in
	--quick) rounds=40 passes=1000 ;;
	after_write | memory) cases+=("$argument") ;;
	-h | --help) usage && exit ;;
	*) die "unknown argument $argument; see --help" ;;
	esac
done
((${#cases[@]})) || cases=(after_write memory)

# Inserts a second, from one client, each in a transaction of its own.
insert_rate() {
	pgbench -n -M prepared -t 2000 -f - <<<"INSERT INTO $1 (at) VALUES (now())" | awk '$1 == "tps" { print $3 }'
}

# Short turns, in alternating order, so that the machine's noise hits both tables alike.  Commits do
# not wait for the disk, which would hide the cost.  The worker's passes run meanwhile.
bench_after_write() {
	local round plain watched
	sql >/dev/null <<-'EOT'
		CREATE TABLE plain (id bigserial PRIMARY KEY, at timestamptz NOT NULL);
		CREATE TABLE watched (id bigserial PRIMARY KEY, at timestamptz NOT NULL);
		CREATE INDEX ON plain (at);
		CREATE INDEX ON watched (at);
		SELECT retention_add_policy('watched', time_column => 'at', expire_after => '1 day', after_write => true);
	EOT
	for ((round = 0; round < rounds; round++)); do
		((round % 2)) || plain=$(insert_rate plain)
		watched=$(insert_rate watched)
		((round % 2 == 0)) || plain=$(insert_rate plain)
		echo "$plain $watched"
	done | awk '{ print $1 / $2 }' | sort -g | awk '{ ratio[NR] = $1 } END {
		printf "after_write: an insert takes %.3f times as long (median of %d; quartiles %.3f and %.3f)\n",
			ratio[int((NR + 1) / 2)], NR, ratio[int(NR / 4) + 1], ratio[int(NR * 3 / 4)] }'
	sql -c "SELECT format('after_write: %s inserts made %s passes', (SELECT count(*) FROM watched), count(*))
		FROM retention_passes" -c 'DROP TABLE plain, watched'
}

# watch_memory LABEL BACKEND_TYPE: that process's private memory, after each fifth of the passes.
watch_memory() {
	local first count pid memory step=$((passes / 5)) next=$((passes / 100)) figures=''
	first=$(sql -c 'SELECT count(*) FROM retention_passes')
	for (( ; ; )); do
		IFS='|' read -r count pid < <(sql -c "SELECT count(*) - $first,
			(SELECT min(pid) FROM pg_stat_activity WHERE backend_type = '$2') FROM retention_passes")
		if ((count >= next)); then
			memory=$(awk '$1 == "RssAnon:" { print $2 }' "/proc/$pid/status")
			figures+="${figures:+, }$memory kB after $count"
			((count < passes)) || break
			next=$(((count / step + 1) * step))
		fi
		sleep 0.1
	done
	echo "$1: $figures passes"
}

# add_policies COUNT PERIOD: each pass deletes the row that the one before it left.
add_policies() {
	sql >/dev/null <<-EOT
		SELECT format('SELECT retention_add_policy(''ring'', name => %L, time_column => ''at'',
			expire_after => ''1 day'', run_every => ''$2'', paused => true)', 'p' || n)
		FROM generate_series(1, $1) n \\gexec
		SELECT retention_resume();
	EOT
}

# A worker ends when nothing is due, so one that is to last needs as many policies as passes.  The
# launcher is measured the other way, with a new worker for every pass.
bench_memory() {
	sql <<-'EOT'
		CREATE TABLE ring AS SELECT timestamptz '2020-01-01' AS at;
		CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql AS
			$$BEGIN INSERT INTO ring VALUES (old.at); RETURN NULL; END$$;
		CREATE TRIGGER refill AFTER DELETE ON ring FOR EACH ROW EXECUTE FUNCTION refill();
	EOT
	sql -c "ALTER SYSTEM SET retention.naptime = '1ms'" -c 'ALTER SYSTEM SET retention.max_workers = 1'
	server_ctl main reload
	add_policies 1 '1 ms'
	watch_memory launcher 'retention launcher'

	sql -c "SELECT retention_remove_policy('p1')" -c "ALTER SYSTEM SET retention.naptime = '1h'" >/dev/null
	server_ctl main reload
	add_policies $((passes * 6 / 5)) '1 ms'
	watch_memory 'one worker' 'retention worker'
	sql -c 'DROP TABLE ring'
}

prepare_postgres
server_start main "shared_preload_libraries = 'retention'" 'synchronous_commit = off' \
	'client_min_messages = warning' 'max_locks_per_transaction = 256'
sql -c 'CREATE EXTENSION retention'
for name in "${cases[@]}"; do
	"bench_$name"
done
