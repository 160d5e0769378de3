# shellcheck shell=bash
# As ordered, with five indexes, TOASTed values, autovacuum and a streaming standby

ROWS=$((ROWS / 4))

start_standby() {
	local home=$SERVERS/standby
	as_server_user mkdir "$home"
	(cd / && as_server_user pg_basebackup -D "$home/data" -R -N -c fast)
	echo "unix_socket_directories = '$home'" >>"$home/data/postgresql.conf"
	# Replaying each copy of the database would otherwise wait for the disk.
	echo "fsync = off" >>"$home/data/postgresql.auto.conf"
	server_ctl standby start
}

before_timing() {
	local written
	written=$(sql -c 'SELECT pg_current_wal_flush_lsn()')
	await "SELECT replay_lsn >= '$written' FROM pg_stat_replication"
}

# Each copy of the database makes checkpoints, which would remove WAL that the standby still needs.
start_bench_server primary shared_buffers=1GB autovacuum=on autovacuum_naptime=1s wal_level=replica max_wal_senders=4 \
	wal_keep_size=2GB
copy_database template1 original
load "CREATE TABLE t AS SELECT *, NULL::text AS body FROM events(0)" 'ALTER TABLE t ALTER body SET STORAGE EXTERNAL' \
	"INSERT INTO t SELECT *, CASE WHEN id % 20 = 0 THEN repeat(payload, 50) END FROM events($ROWS)" \
	'ALTER TABLE t ADD PRIMARY KEY (id)' 'CREATE INDEX ON t (ts)' 'CREATE INDEX ON t (tenant, ts)' \
	'CREATE INDEX ON t (day)' 'CREATE INDEX ON t (payload)'
policy "$BY_AGE"
start_standby
further_loop
compare '' 'one DELETE' "$DELETE"
server_remove standby
server_remove primary
