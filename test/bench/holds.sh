# shellcheck shell=bash
# As ordered, with 5,000 holds on one row each

load_events
load "CREATE TABLE disputed AS SELECT n * 97::bigint AS id FROM generate_series(1, $ROWS / 400) n"
policy "$BY_AGE" "SELECT retention_hold('t', 'dispute ' || id, 'id = ' || id) FROM disputed"
compare 1.3 'one DELETE that spares them' "$DELETE AND id NOT IN (SELECT id FROM disputed)"
