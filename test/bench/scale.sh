# shellcheck shell=bash
# Ten times the rows: time, time with nothing to do, the last batches and memory

# Sets IDLE, and what watch_pass sets.  The table is too large to be copied for each run.
purge_once() {
	local early="CALL retention_apply_batched('t', as_of => '2025-01-01Z')" run idle=()
	copy_database template1 original
	create_events
	policy "$BY_AGE"
	sql -d original -c 'CALL bench.prewarm()'
	for run in {1..9}; do
		idle[run]=$(WARM_UP=$early time_in original "$early")
	done
	IDLE=$(median "${idle[@]}")
	watch_pass original
	require_rows original $((ROWS / 2))
}

ROWS=$((ROWS / 4))
purge_once
small=$MILLISECONDS small_idle=$IDLE
ROWS=$((ROWS * 10))
purge_once
mapfile -t costs < <(awk '{ print $2 / $1 }' "$WORK/batches")
tenth=$((${#costs[@]} / 10 + 1))
rows=$(with_commas "$ROWS")

figure "$rows rows, against a tenth of them" "$MILLISECONDS / $small" times 12
figure 'The same with nothing to do' "$IDLE / $small_idle" times 2
figure 'A row in the last tenth of those batches, against one in the first' \
	"$(median "${costs[@]: -tenth}") / $(median "${costs[@]:0:tenth}")" times 1.1
figure "Private memory of the pass over $rows rows" "$MEGABYTES" MB 64
