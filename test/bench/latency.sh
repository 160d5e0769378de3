# shellcheck shell=bash
# pgbench reads and updates the table while a pass takes 50,000 rows a second

RATE=50000
ROWS=$((ROWS * 2 / 5))
seconds=$((ROWS / 2 / RATE))
seconds=$((seconds > 1 ? seconds : 1))

cat >"$WORK/script" <<-EOT
	\\set id random($((ROWS / 2 + 1)), $ROWS)
	SELECT payload FROM t WHERE id = :id;
	UPDATE t SET tenant = tenant + 1 WHERE id = :id;
EOT

# Prints the 99th percentile in microseconds.  At a fixed rate, the time in the queue counts.
run_pgbench() {
	rm -f "$WORK"/latency.*
	quietly pgbench -n -M prepared -c 4 -R 500 -T "$seconds" -f "$WORK/script" -l --log-prefix "$WORK/latency" copy
	cut -d ' ' -f 3 "$WORK"/latency.* | percentile_99
}

# The copy would otherwise be written back in mid-run, and stall pgbench's commits.
before_timing() {
	sync
}

# beside NAME COMMAND...: adds to the file NAME how much the command raises the percentile.
beside() {
	local client
	fresh_copy
	run_pgbench >"$WORK/beside" &
	client=$!
	"${@:2}"
	wait "$client"
	calculate "$(<"$WORK/beside") / $alone" >>"$WORK/$1"
}

purge() {
	log_batches copy
	require_done copy
}

# As long and as often as the batches of the last pass.
compute() {
	sql -d copy -c "CALL bench.compute('$(awk '{ sum += $2 } END { print sum / NR }' "$WORK/batches") ms', $(wc -l <"$WORK/batches"), '$seconds s')"
}

median_of() {
	local values
	mapfile -t values <"$WORK/$1"
	median "${values[@]}"
}

load_events
policy "$BY_AGE, rows_per_second => $RATE"
for ((run = 0; run < RUNS; run++)); do
	fresh_copy
	alone=$(run_pgbench | tee -a "$WORK/alone")
	beside pass purge
	require_rows copy $((ROWS / 2))
	cut -d ' ' -f 2 "$WORK/batches" | percentile_99 >>"$WORK/longest"
	beside control compute
done

figure "pgbench's 99th percentile of latency, alone" "$(median_of alone) / 1000" ms
figure 'The same beside a pass that takes 50,000 rows a second, against alone' "$(median_of pass)" times
figure 'Beside a backend that only computes, as long and as often as the pass' "$(median_of control)" times
figure 'Beside the pass, against beside that backend' "$(median_of pass) / $(median_of control)" times 1.1
figure "The 99th percentile of the pass's batches" "$(median_of longest)" ms 250
