#!/bin/bash
# Measures what after_write costs single-row inserts, and the memory of launcher and worker.
#
# Usage: test/bench/worker.sh [--quick] [after_write | memory]...
set -euo pipefail

# shellcheck source=scripts/lib/server.sh
. "$(dirname "$0")/../../scripts/lib/server.sh"

inserts=400000 passes=10000 cases=()
for argument; do
	case $argument in
	--quick) inserts=40000 passes=1000 ;;
	after_write | memory) cases+=("$argument") ;;
	-h | --help) usage && exit ;;
	*) die "unknown argument $argument; see --help" ;;
	esac
done
((${#cases[@]})) || cases=(after_write memory)

# mean_latency SCRIPT: from pgbench's log, in microseconds, less the slowest 5%, which are the times
# that something else had the processor.
mean_latency() {
	awk -v script="$1" '$4 == script { print $3 }' "$WORK"/inserts.* | sort -n |
		awk '{ total[NR] = total[NR - 1] + $1 } END { n = int(NR * 0.95); print total[n] / n }'
}

# One client inserts into either table at random, so that the machine's noise hits both alike.  Each
# insert is a transaction, whose commit does not wait for the disk, since that would hide the cost.
# The worker's passes run meanwhile.
bench_after_write() {
	local table
	sql >/dev/null <<-'EOT'
		CREATE TABLE plain (id bigserial PRIMARY KEY, at timestamptz NOT NULL);
		CREATE TABLE watched (id bigserial PRIMARY KEY, at timestamptz NOT NULL);
		CREATE INDEX ON plain (at);
		CREATE INDEX ON watched (at);
		SELECT retention_add_policy('watched', time_column => 'at', expire_after => '1 day', after_write => true);
	EOT
	for table in plain watched; do
		echo "INSERT INTO $table (at) VALUES (now())" >"$WORK/$table.sql"
	done
	quietly pgbench -n -M prepared -t "$inserts" -f "$WORK/plain.sql" -f "$WORK/watched.sql" \
		--log --log-prefix "$WORK/inserts"
	awk -v plain="$(mean_latency 0)" -v watched="$(mean_latency 1)" 'BEGIN {
		printf "after_write: an insert takes %.3f times as long (%.1f against %.1f microseconds)\n",
			watched / plain, watched, plain }'
	sql -c "SELECT format('after_write: %s inserts made %s passes', (SELECT count(*) FROM watched), count(*))
		FROM retention_passes"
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
		sleep 0.25
	done
	echo "$1: $figures passes"
}

# add_policies COUNT: each pass deletes the row that the one before it left.
add_policies() {
	sql >/dev/null <<-EOT
		SELECT format('SELECT retention_add_policy(''ring'', name => %L, time_column => ''at'',
			expire_after => ''1 day'', run_every => ''1 ms'', paused => true)', 'p' || n)
		FROM generate_series(1, $1) n \\gexec
		SELECT retention_resume(policy) FROM retention_policies WHERE paused;
	EOT
}

# A worker ends when nothing is due, so one that is to last needs as many policies as passes.  The
# launcher is measured the other way, with a new worker every second.
bench_memory() {
	sql <<-'EOT'
		CREATE TABLE ring AS SELECT timestamptz '2020-01-01' AS at;
		CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql AS
			$$BEGIN INSERT INTO ring VALUES (old.at); RETURN NULL; END$$;
		CREATE TRIGGER refill AFTER DELETE ON ring FOR EACH ROW EXECUTE FUNCTION refill();
	EOT
	sql -c "ALTER SYSTEM SET retention.naptime = '1s'" -c 'ALTER SYSTEM SET retention.max_workers = 1'
	server_ctl main reload
	add_policies 100
	watch_memory launcher 'retention launcher'

	sql -c 'SELECT retention_remove_policy(policy) FROM retention_policies' -c "ALTER SYSTEM SET retention.naptime = '1h'" >/dev/null
	server_ctl main reload
	add_policies $((passes * 11 / 10))
	watch_memory 'one worker' 'retention worker'
}

prepare_postgres ''
for name in "${cases[@]}"; do
	server_start main "shared_preload_libraries = 'retention'" 'synchronous_commit = off' \
		'client_min_messages = warning'
	sql -c 'CREATE EXTENSION retention'
	"bench_$name"
	server_remove main
done
