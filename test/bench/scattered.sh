# shellcheck shell=bash
# Half of the rows expire; they lie all over the table

load_events 'hashint8(id)'
policy "$BY_AGE"
further_loops
compare 0.9 'one DELETE' "$DELETE"
