# shellcheck shell=bash
# 200 daily partitions are merged into their year

load "CREATE TABLE t AS SELECT * FROM events($ROWS)" 'CREATE INDEX ON t (day)'
policy "partition_by => 'day', time_format => 'YYYYMMDD', expire_after => '200 days', archive_set => \$\$day = left(day, 4) || '0101'\$\$"
compare 1.3 'one UPDATE' "UPDATE t SET day = left(day, 4) || '0101'
	WHERE day < to_char($CUTOFF, 'YYYYMMDD') AND day <> left(day, 4) || '0101'"
