# shellcheck shell=bash
# Half of the parents expire, each with five related rows

ROWS=$((ROWS / 10))
load_events
load 'CREATE TABLE line AS SELECT id AS t_id, n FROM t, generate_series(1, 5) n ORDER BY 1' \
	'CREATE INDEX ON line (t_id)' 'ALTER TABLE line ADD FOREIGN KEY (t_id) REFERENCES t ON DELETE CASCADE'
policy "$BY_AGE" "SELECT retention_add_related('t', 'line')"
compare 0.7 'ON DELETE CASCADE' "$DELETE"
