# shellcheck shell=bash
# As ordered, with two processes

load_events
policy "$BY_AGE, workers => 2"
compare 0.7 'one DELETE' "$DELETE"
