# shellcheck shell=bash
# Each of 100,000 datasets keeps its newest 10 rows of 20

load "CREATE TABLE t AS SELECT id, ts, (id % ($ROWS / 20))::integer AS device, payload FROM events($ROWS)" \
	'ALTER TABLE t ADD PRIMARY KEY (id)' 'CREATE INDEX ON t (device, ts)'
policy "dataset_by => 'device', time_column => 'ts', keep_last => 10"
compare 1.0 'one DELETE with a window function' "DELETE FROM t WHERE id IN (
	SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY device ORDER BY ts DESC, id DESC) AS place FROM t) ranked
	WHERE place > 10)"
