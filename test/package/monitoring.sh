# shellcheck shell=bash
# Runs the installed files of monitoring/ with the real postgres_exporter and promtool.

# Installing these packages would start their services, so they are only unpacked.
fetch_monitoring_programs() {
	local deb
	MONITORING_BIN=$(cache_directory)/prometheus/usr/bin
	[[ -x $MONITORING_BIN/promtool && -x $MONITORING_BIN/prometheus-postgres-exporter ]] && return
	mkdir -p "$WORK/debs" "$MONITORING_BIN"
	apt_update
	(cd "$WORK/debs" && quietly apt-get download prometheus prometheus-postgres-exporter)
	for deb in "$WORK"/debs/*.deb; do
		dpkg-deb --extract "$deb" "${MONITORING_BIN%/usr/bin}"
	done
}

# Prints what an exporter serves that watches every database of the current server.
scrape() {
	local address='' give_up=$((SECONDS + 60))
	DATA_SOURCE_NAME="host=$PGHOST user=postgres_exporter dbname=postgres sslmode=disable" \
		"$MONITORING_BIN/prometheus-postgres-exporter" --web.listen-address=127.0.0.1:0 --auto-discover-databases \
		--extend.query-path="$STAGE_EXTENSIONS/retention-exporter.yml" &>"$WORK/exporter.log" &
	# shellcheck disable=SC2064 # the process is known now
	trap "kill $!; cat '$WORK/exporter.log' >&2" EXIT
	until [[ $address ]]; do
		((SECONDS < give_up)) || die "the exporter did not start"
		sleep 0.05
		address=$(sed -n 's/.*"Listening on" address=//p' "$WORK/exporter.log")
	done
	perl -MHTTP::Tiny -e 'print HTTP::Tiny->new(no_proxy => "127.0.0.1")->get(shift)->{content}' "http://$address/metrics"
}

# The database "example" has the README's policy, "watched" has monitoring.sql, and "postgres" lacks the extension.
scrape_metrics() {
	local metric
	createdb watched
	sql -d watched -f "$ROOT/test/package/monitoring.sql"
	(scrape) >"$WORK/metrics"
	grep -x 'pg_exporter_last_scrape_error 0' "$WORK/metrics"
	sed -n '/^pg_retention_/ { s/,server="[^"]*"//; s/\x01/^A/; s/ 777[6-9][0-9][0-9]$/ nine days/; p }' "$WORK/metrics" |
		diff "$ROOT/test/package/metrics.txt" -
	grep -o 'pg_retention_[a-z_]*' "$STAGE_EXTENSIONS/retention-alerts.yml" | while read -r metric; do
		grep -q "^$metric{" "$WORK/metrics" || die "an alert needs the missing metric $metric"
	done
}

test_alert_rules() {
	cp "$STAGE_EXTENSIONS/retention-alerts.yml" "$ROOT/test/package/alerts.yml" "$WORK"
	"$MONITORING_BIN/promtool" test rules "$WORK/alerts.yml"
}
