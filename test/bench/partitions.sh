# shellcheck shell=bash
# 5,000 of 10,000 virtual partitions expire, each audited

load "CREATE TABLE t AS SELECT * FROM events($ROWS)" 'CREATE INDEX ON t (tenant, day)'
policy "dataset_by => 'tenant', partition_by => 'day', time_format => 'YYYYMMDD', expire_after => '200 days', keep_last => 3"
compare 1.2 'one DELETE' "DELETE FROM t WHERE day < to_char($CUTOFF, 'YYYYMMDD')"
