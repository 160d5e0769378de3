# shellcheck shell=bash
# As ordered, with a hold on one tenant

load_events
policy "$BY_AGE" "SELECT retention_hold('t', 'a dispute', 'tenant = 7')"
compare 1.05 'one DELETE that spares it' "$DELETE AND tenant <> 7"
