# shellcheck shell=bash
# Half of the rows expire; they lie all over the table

create_events 'hashint8(id)'
policy "$BY_AGE"
further_loop
compare 0.75 'one DELETE' "$DELETE"
