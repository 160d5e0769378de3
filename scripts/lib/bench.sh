# shellcheck shell=bash
# What a case in test/bench/ is written with.  Its first comment line is its title.
#
#   load "CREATE TABLE t AS SELECT * FROM events($ROWS)"    # into the case's database
#   policy "time_column => 'ts', expire_after => '100 days'"
#   further 'a loop' "CALL bench.delete_by_keyset($CUTOFF)"  # more baselines, timed once
#   compare 1.05 'one DELETE' "$DELETE"                      # the target, and what it refers to
#
# Each timing gets a fresh copy of the database, read into shared buffers.  A case may redefine
# before_timing, and set WARM_UP and PASS.

# shellcheck source=scripts/lib/server.sh
. "$(dirname "${BASH_SOURCE[0]}")/server.sh"

FULL_ROWS=2000000
ROWS=$FULL_ROWS RUNS=3 FURTHER=yes PROFILE=''
SETTINGS=(shared_buffers=4GB max_wal_size=16GB checkpoint_timeout=1h autovacuum=off wal_level=minimal max_wal_senders=0)

# events() spans 400 days.  The cases expire the first 200.
CUTOFF="timestamptz '2025-07-20Z'"
AS_OF="$CUTOFF + interval '200 days'"
PASS="CALL retention_apply_batched('t', as_of => $AS_OF)"
# shellcheck disable=SC2034 # for the cases
BY_AGE="time_column => 'ts', expire_after => '200 days'" DELETE="DELETE FROM t WHERE ts <= $CUTOFF"
WARM_UP=SELECT
further_names=() further_statements=()

case_file() {
	echo "$ROOT/test/bench/$1.sh"
}

case_title() {
	sed -n '2s/^# //p' "$(case_file "$1")"
}

# bench_start [MAJOR]
bench_start() {
	find_postgres "$1"
	[[ $PG_MAJOR != "$MACHINE_MAJOR" ]] || ensure_packages "postgresql-$PG_MAJOR-partman"
	prepare_postgres "$1"
	export PGOPTIONS='-c client_min_messages=warning'
	RESULTS=$WORK/results
	start_bench_server bench
}

# start_bench_server NAME [SETTING]...
start_bench_server() {
	server_start "$1" "${SETTINGS[@]}" "${@:2}"
	sql -d template1 -c 'CREATE EXTENSION retention' -f "$ROOT/test/bench/tools.sql"
}

# set_fsync on|off
set_fsync() {
	sql -o /dev/null -c "ALTER SYSTEM SET fsync = $1" -c 'SELECT pg_reload_conf()'
	await "SELECT current_setting('fsync') = '$1'"
}

# copy_database FROM TO: a copy is dropped within seconds, so it need not reach the disk.
copy_database() {
	local strategy=
	((PG_MAJOR < 15)) || strategy='STRATEGY file_copy'
	set_fsync off
	sql -c "DROP DATABASE IF EXISTS $2 WITH (FORCE)" -c "CREATE DATABASE $2 TEMPLATE $1 $strategy"
	set_fsync on
}

read_case() {
	# shellcheck disable=SC1090 # the cases are checked as files of their own
	. "$(case_file "$CASE")"
}

run_case() {
	CASE=$1
	: >"$RESULTS"
	copy_database template1 original
	(read_case)
	sql -c 'DROP DATABASE IF EXISTS copy WITH (FORCE)'
}

# load STATEMENT...
load() {
	printf '%s;\n' "SET maintenance_work_mem = '1GB'" "SET work_mem = '1GB'" 'SET synchronous_commit = off' \
		"$@" 'VACUUM (FREEZE, ANALYZE)' CHECKPOINT | sql -d original -o /dev/null
}

# create_events [ORDER]: the table t, with a primary key and an index on its time.
create_events() {
	load "CREATE TABLE t AS SELECT * FROM events($ROWS) ${1:+ORDER BY $1}" \
		'ALTER TABLE t ADD PRIMARY KEY (id)' 'CREATE INDEX ON t (ts)'
}

# The same in order of time, as a case's first step.  Cases of one size share the work.
load_events() {
	if [[ $(sql -c "SELECT 1 FROM pg_database WHERE datname = 'events_$ROWS'") ]]; then
		copy_database "events_$ROWS" original
	else
		create_events ''
		copy_database original "events_$ROWS"
	fi
}

# policy OPTIONS [STATEMENT]...
policy() {
	printf '%s;\n' "SELECT retention_add_policy('t', $1)" "${@:2}" | sql -d original -o /dev/null
}

# further NAME STATEMENT
further() {
	[[ $FURTHER ]] || return 0
	further_names+=("$1")
	further_statements+=("$2")
}

further_loop() {
	further 'keyset loop' "CALL bench.delete_by_keyset($CUTOFF)"
}

# await QUERY: polls until it gives true.
await() {
	local give_up=$((SECONDS + 30))
	until [[ $(sql -c "$1") == t ]]; do
		((SECONDS < give_up)) || die "$CASE: never came true: $1"
		sleep 0.02
	done
}

# keep_committing DATABASE: a session commits 100 times a second, until the database is dropped.
keep_committing() {
	PGAPPNAME=committer sql -d "$1" -c 'CALL bench.keep_committing()' &>/dev/null &
	await "SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name = 'committer' AND datname = '$1'"
}

before_timing() {
	:
}

fresh_copy() {
	copy_database original copy
	sql -d copy -o /dev/null -c 'SELECT retention_resume()' -c 'CALL bench.prewarm()'
	before_timing
}

# time_in DATABASE STATEMENT: prints its milliseconds.
time_in() {
	sql -d "$1" -o /dev/null -c "$WARM_UP" -c '\timing on' -c "$2" | awk '/^Time:/ { print $2 }'
}

# require_done DATABASE
require_done() {
	local unfinished
	unfinished=$(sql -d "$1" -c "SELECT status, detail FROM retention_passes WHERE status <> 'done'")
	[[ ! $unfinished ]] || die "$CASE: the pass ended as $unfinished"
}

# measure NAME STATEMENT: sets MILLISECONDS.  It must leave the rows that the case's first one left.
measure() {
	local left
	fresh_copy
	MILLISECONDS=$(time_in copy "$2")
	require_done copy
	left=$(sql -d copy -c 'SELECT bench.contents()')
	[[ $left == "${WANTED:=$left}" ]] || die "$CASE: $1 left $left; the baseline left $WANTED"
}

# spread NUMBER...: their median, least and greatest.
spread() {
	printf '%s\n' "$@" | sort -g |
		awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, v[1], v[NR] }'
}

median() {
	spread "$@" | cut -d ' ' -f 1
}

# calculate EXPRESSION
calculate() {
	awk "BEGIN { print $1 }"
}

# verdict VALUE TARGET
verdict() {
	calculate "(sprintf(\"%.2f\", $1) + 0 <= $2 ? \"met\" : \"MISSED\")"
}

# record FIELD...: a line of the results.
record() {
	(IFS=$'\t' && echo "$*") >>"$RESULTS"
}

profile_pass() {
	fresh_copy
	perf record -q -p "$(head -n 1 "$PGHOST/data/postmaster.pid")" -o "$WORK/perf" -- \
		psql -qX -d copy -c "$PASS" >/dev/null
	perf report -i "$WORK/perf" --stdio -q --sort symbol 2>/dev/null |
		sed -n '1,30s/ *- *- *$//; 1,30p'
}

# compare TARGET BASELINE_NAME BASELINE_STATEMENT: the target may be empty.
compare() {
	local run i plain=() ours=() ratios=() ratio least greatest
	for ((run = 0; run < RUNS; run++)); do
		measure "$2" "$3"
		plain+=("$MILLISECONDS")
		measure 'the pass' "$PASS"
		ours+=("$MILLISECONDS")
		ratios+=("$(calculate "${ours[run]} / ${plain[run]}")")
	done
	read -r ratio least greatest < <(spread "${ratios[@]}")
	record ratio "$CASE" "$(case_title "$CASE")" "$2" "$(median "${plain[@]}")" "$(median "${ours[@]}")" \
		"$ratio" "$least" "$greatest" "$1"
	printf '%-11s %5.2f (%.2f to %.2f)  %-12s %-6s  %.0f ms; %s %.0f ms\n' "$CASE" "$ratio" "$least" \
		"$greatest" "${1:+at most $1}" "${1:+$(verdict "$ratio" "$1")}" "$(median "${ours[@]}")" "$2" "$(median "${plain[@]}")"
	for i in "${!further_names[@]}"; do
		measure "${further_names[i]}" "${further_statements[i]}"
		ratio=$(calculate "$MILLISECONDS / $(median "${plain[@]}")")
		record further "$CASE" "${further_names[i]}" "$ratio"
		printf '%-11s %5.2f %s\n' '' "$ratio" "${further_names[i]}"
	done
	[[ ! $PROFILE ]] || profile_pass
}

# figure TITLE EXPRESSION UNIT [TARGET]: a result that is no race against plain SQL.
figure() {
	local value
	value=$(calculate "sprintf(($2 < 10 ? \"%.2f\" : \"%.1f\"), $2)")
	record figure "$CASE" "$1" "$value" "$3" "${4-}"
	printf '%-11s %5s %-14s  %-12s %-6s  %s\n' "$CASE" "$value" "$3" "${4:+at most $4}" \
		"${4:+$(verdict "$value" "$4")}" "$1"
}

with_commas() {
	sed ':again; s/\B[0-9]\{3\}\>/,&/; t again' <<<"$1"
}

percentile_99() {
	sort -g | awk '{ v[NR] = $1 } END { print v[NR - int(NR / 100)] }'
}

# require_rows DATABASE COUNT: the pass is done, and has left that many in t.
require_rows() {
	local left
	require_done "$1"
	left=$(sql -d "$1" -c 'SELECT count(*) FROM t')
	((left == $2)) || die "$CASE: the pass left $left rows, not $2"
}

# log_batches DATABASE: runs the pass.  $WORK/batches gets each batch's rows and milliseconds.
log_batches() {
	local cpu="SELECT 'CPU: ' || bench.cpu_milliseconds()"
	PGAPPNAME=pass sql -d "$1" -c 'SET client_min_messages = debug1' -c "$cpu" \
		-c '\timing on' -c "$PASS" -c '\timing off' -c "$cpu" \
		>"$WORK/timing" 2>"$WORK/messages" || die "$CASE: $(grep -A 2 ERROR "$WORK/messages")"
	sed -n 's/.*a batch of \([1-9][0-9]*\) rows took \([0-9.]*\) ms$/\1 \2/p' "$WORK/messages" >"$WORK/batches"
}

# watch_pass DATABASE: as log_batches; sets MILLISECONDS, CPU, and MEGABYTES to the sampled peak of private memory.
watch_pass() {
	local client backend='' peak=0 field kilobytes
	log_batches "$1" &
	client=$!
	while kill -0 "$client" 2>/dev/null; do
		[[ $backend ]] || backend=$(sql -c "SELECT pid FROM pg_stat_activity WHERE application_name = 'pass' AND leader_pid IS NULL")
		while read -r field kilobytes _; do
			[[ $field != RssAnon: ]] || peak=$((kilobytes > peak ? kilobytes : peak))
		done 2>/dev/null <"/proc/${backend:-0}/status" || true
		sleep 0.02
	done
	wait "$client"
	MILLISECONDS=$(awk '/^Time:/ { print $2 }' "$WORK/timing")
	CPU=$(awk '/^CPU:/ { used = $2 - used } END { print used }' "$WORK/timing")
	MEGABYTES=$(calculate "$peak / 1024")
}

# tenfold TITLE COUNT: the CPU that PASS takes for COUNT things and for a tenth of them, beside a
# session that commits.  TITLE has %s for the count.  The case defines "prepare N" and "verify N".
tenfold() {
	local size used=() title=${1/\%s/$(with_commas "$2")}
	for size in $(($2 / 10)) "$2"; do
		copy_database template1 original
		prepare "$size"
		keep_committing original
		watch_pass original
		verify "$size"
		used+=("$CPU")
	done
	copy_database template1 original
	figure "$title: CPU" "$CPU / 1000" s
	figure 'Against a tenth of them' "${used[1]} / ${used[0]}" times 12
	figure 'Private memory' "$MEGABYTES" MB 64
}

describe_setup() {
	echo "PostgreSQL $(sql -c 'SHOW server_version' | cut -d ' ' -f 1) on $(nproc) cores" \
		"($(lscpu | sed -n 's/^Model name: *//p' | head -n 1)) with" \
		"$(awk '/^MemTotal:/ { printf "%.0f", $2 / 1048576 }' /proc/meminfo) GB of memory;" \
		"$(with_commas "$ROWS") rows; $RUNS runs."
}
