# shellcheck shell=bash
# Half of the rows expire; they lie in order of time

load_events
policy "$BY_AGE"
further_loop
compare 1.0 'one DELETE' "$DELETE"
