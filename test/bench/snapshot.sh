# shellcheck shell=bash
# As ordered, while an old snapshot keeps dead rows visible

# The reader ends when its database is dropped.
before_timing() {
	PGAPPNAME=reader sql -d copy -c 'SELECT pg_sleep(3600)' &>/dev/null &
	until [[ $(sql -c "SELECT FROM pg_stat_activity WHERE application_name = 'reader' AND wait_event = 'PgSleep'" | wc -l) == 1 ]]; do
		sleep 0.02
	done
}

load_events
policy "$BY_AGE"
further_loops
compare 1.1 'one DELETE' "$DELETE"
