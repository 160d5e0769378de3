# shellcheck shell=bash
# Half of the rows expire; they lie in order of time

load_events
policy "$BY_AGE"
further_loops
compare 1.05 'one DELETE' "$DELETE"
