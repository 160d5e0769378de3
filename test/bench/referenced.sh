# shellcheck shell=bash
# Three tables reference the rows that stay

ROWS=$((ROWS / 10))
load_events
for name in invoice shipment review; do
	load "CREATE TABLE $name AS SELECT id AS t_id FROM t WHERE ts > $CUTOFF" "CREATE INDEX ON $name (t_id)" \
		"ALTER TABLE $name ADD FOREIGN KEY (t_id) REFERENCES t"
done
policy "$BY_AGE"
compare 0.4 'one DELETE' "$DELETE"
