# shellcheck shell=bash
# 10 of 20 native partitions expire; their rows are counted

load 'CREATE TABLE t (id bigint, ts timestamptz NOT NULL, day text, tenant integer, payload text) PARTITION BY RANGE (ts)' \
	'CALL bench.add_leaves(20)' \
	"INSERT INTO t SELECT * FROM events($ROWS)" 'CREATE INDEX ON t (ts)'
policy "$BY_AGE"

if [[ -f $STAGE_EXTENSIONS/pg_partman.control ]]; then
	load 'CREATE SCHEMA partman' 'CREATE EXTENSION pg_partman SCHEMA partman' \
		"INSERT INTO partman.part_config (parent_table, control, partition_type, partition_interval, datetime_string)
		 SELECT 'public.t', 'ts', CASE WHEN extversion < '5' THEN 'native' ELSE 'range' END, '20 days', 'YYYY_MM_DD'
		 FROM pg_extension WHERE extname = 'pg_partman'"
	further 'pg_partman, which counts nothing' "SELECT partman.drop_partition_time('public.t', '200 days',
		p_keep_table => false, p_reference_timestamp => $AS_OF + interval '1 second')"
fi
compare 0.2 'one DELETE' "$DELETE"
