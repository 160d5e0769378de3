# shellcheck shell=bash
# keep_last keeps half of the rows, while another session commits 100 times a second

before_timing() {
	keep_committing copy
}

load_events
policy "time_column => 'ts', keep_last => $((ROWS / 2))"
compare 1.5 'one DELETE' "$DELETE"
