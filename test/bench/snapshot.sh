# shellcheck shell=bash
# As ordered, while an old snapshot keeps dead rows visible

# The reader ends when its database is dropped.
before_timing() {
	PGAPPNAME=reader sql -d copy -c 'SELECT pg_sleep(3600)' &>/dev/null &
	await "SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name = 'reader' AND wait_event = 'PgSleep'"
}

load_events
policy "$BY_AGE"
further_loop
compare 1.05 'one DELETE' "$DELETE"
