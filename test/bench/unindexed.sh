# shellcheck shell=bash
# A table references the rows that stay, by a column without an index

ROWS=$((ROWS / 500))
load_events
load "CREATE TABLE line AS SELECT id AS t_id FROM t, generate_series(1, 25) WHERE ts > $CUTOFF" \
	'ALTER TABLE line ADD FOREIGN KEY (t_id) REFERENCES t'
policy "$BY_AGE"
compare 0.05 'one DELETE' "$DELETE"
