# shellcheck shell=bash
# Half of a million virtual partitions expire

load "CREATE TABLE t AS SELECT (id - 1) / 2 AS run, ts, payload FROM events($ROWS)" 'CREATE INDEX ON t (run)'
policy "partition_by => 'run', $BY_AGE"
watch_pass original
require_rows original $((ROWS / 2))
figure "Private memory of a pass over $(with_commas $((ROWS / 2))) virtual partitions" "$MEGABYTES" MB 64
figure 'The time of that pass' "$MILLISECONDS / 1000" s
