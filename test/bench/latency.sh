# shellcheck shell=bash
# pgbench reads and updates the table while a pass takes 50,000 rows a second

RATE=50000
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

load_events
policy "$BY_AGE, rows_per_second => $RATE"
fresh_copy
alone=$(run_pgbench)
fresh_copy
run_pgbench >"$WORK/beside" &
client=$!
log_batches copy
wait "$client"
require_rows copy $((ROWS / 2))

figure "pgbench's 99th percentile of latency, alone" "$alone / 1000" ms
figure 'The same beside a pass that takes 50,000 rows a second, against alone' "$(<"$WORK/beside") / $alone" times 1.2
figure "The 99th percentile of that pass's batches" "$(cut -d ' ' -f 2 "$WORK/batches" | percentile_99)" ms 250
