# shellcheck shell=bash
# "scripts/demo --cluster": a day rolls from a hot node to a cold one under a running reader.
# The caller has sourced server.sh and called prepare_postgres.

CLUSTER_COLUMNS='day date NOT NULL, sensor integer, reading numeric'

# on_node NAME ARGUMENT...: sql on that node.
on_node() {
	PGHOST=$(server_socket "$1") sql "${@:2}"
}

# show_on_node NAME STATEMENT: prints it as if it were typed there, and its result.
show_on_node() {
	printf '\n%s=# %s\n' "$1" "$2"
	PGHOST=$(server_socket "$1") psql -qX -P pager=off -v ON_ERROR_STOP=1 -c "$2" 2>&1
}

# link_nodes FROM TO
link_nodes() {
	on_node "$1" <<-EOT
		CREATE SERVER $2 FOREIGN DATA WRAPPER postgres_fdw
		    OPTIONS (host '$(server_socket "$2")', dbname 'postgres', fetch_size '10000');
		CREATE USER MAPPING FOR postgres SERVER $2;
	EOT
}

# load_node NAME OLDEST NEWEST: 20,000 readings for each day, counted back from TODAY.
load_node() {
	on_node "$1" <<-EOT
		CREATE TABLE readings ($CLUSTER_COLUMNS);
		INSERT INTO readings SELECT date '$TODAY' - age, n % 50, n % 400 / 10.0
		FROM generate_series($2, $3, -1) age, generate_series(1, 20000) n;
		CREATE INDEX ON readings (day);
		ANALYZE readings;
	EOT
}

start_cluster() {
	local node
	for node in hot cold query; do
		server_start "$node"
		sql -c 'CREATE EXTENSION retention' -c 'CREATE EXTENSION postgres_fdw'
	done
	TODAY=$(sql -c 'SELECT current_date')
	load_node hot 2 0
	load_node cold 4 3
	link_nodes hot query
	link_nodes cold hot
	on_node cold -c "CREATE FOREIGN TABLE hot ($CLUSTER_COLUMNS) SERVER hot OPTIONS (table_name 'readings')"
	for node in hot cold; do
		link_nodes query "$node"
		on_node query -c "CREATE FOREIGN TABLE $node ($CLUSTER_COLUMNS) SERVER $node OPTIONS (table_name 'readings')"
	done
}

# Prints the total, again and again, until WORK/stop exists or WORK is removed.
read_totals() {
	while [[ -d $WORK && ! -e $WORK/stop ]]; do
		on_node query -c 'SELECT count(*) FROM readings'
	done
}

demo_cluster() {
	local reader
	echo 'Starting three servers: hot has the last three days, cold the two before, and query reads both.'
	start_cluster
	show_on_node query "SELECT retention_create_overlap('readings', 'day', '{hot, cold}');"
	show_on_node query 'SELECT * FROM retention_routes ORDER BY member;'
	show_on_node hot "SELECT retention_add_query_node('readings', 'day', server => 'query', source => 'hot');"
	show_on_node hot "SELECT retention_add_policy('readings', partition_by => 'day', keep_last => 2,
          mask_first => true, batch_rows => 1000, rows_per_second => 10000);"

	echo "A reader now counts the view's rows in a loop, while the oldest hot day is copied and purged."
	read_totals >"$WORK/totals" &
	reader=$!
	show_on_node cold "INSERT INTO readings SELECT * FROM hot WHERE day = date '$TODAY' - 2;"
	show_on_node hot "CALL retention_apply_batched('readings');"
	touch "$WORK/stop"
	wait "$reader"

	show_on_node hot "SELECT action, partition_key, row_count FROM retention_audit WHERE action = 'purge';"
	show_on_node query 'SELECT * FROM retention_routes ORDER BY member;'
	sort "$WORK/totals" | uniq -c | awk '{ print "The reader counted " $2 " rows, " $1 " times." }'
	[[ $(sort -u "$WORK/totals") == 100000 ]] || die "the reader's total changed"
	echo 'Its total never changed.'
}
