# shellcheck shell=bash
# The part of scripts/demo that shows the background worker.  It defines "show", and preloads the library.

# demo_worker_wait QUERY: polls for up to a minute until it gives true.
demo_worker_wait() {
	local deadline=$((SECONDS + 60))
	until [[ $(sql -c "$1") == t ]]; do
		((SECONDS < deadline)) || die "the worker did not get there: $1"
		sleep 0.1
	done
}

demo_worker() {
	sql <<-'EOT'
		CREATE TABLE login_sessions (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, expires_at timestamptz NOT NULL);
		INSERT INTO login_sessions (expires_at)
			SELECT now() + (n - 40000) * interval '1 minute' - interval '1 second' FROM generate_series(1, 50000) n;
		CREATE INDEX ON login_sessions (expires_at);
	EOT
	printf '\n-- 40,000 of 50,000 sessions have expired.  Nobody applies this policy: the worker does.\n'
	show "SELECT retention_add_policy('login_sessions', time_column => 'expires_at', expire_after => '0 seconds',
                            run_every => '2 seconds', rows_per_second => 20000);"
	demo_worker_wait "SELECT rows_total > 0 FROM retention_health WHERE policy = 'login_sessions'"
	show "SELECT * FROM retention_progress;"
	demo_worker_wait "SELECT last_success IS NOT NULL FROM retention_health WHERE policy = 'login_sessions'"
	show "SELECT policy, state, problem, rows_total, next_run FROM retention_health WHERE policy = 'login_sessions';"
}
