# shellcheck shell=bash
# All rows of a table come back from the undo store

load_events
wanted=$(sql -d original -c 'SELECT bench.contents()')
load 'CREATE TABLE bench.saved AS TABLE t'
policy "$BY_AGE, undo_for => '7 days'"
load "CALL retention_apply_batched('t', as_of => $AS_OF + interval '200 days')"
require_rows original 0

fresh_copy
inserting=$(time_in copy 'INSERT INTO t TABLE bench.saved')
fresh_copy
PASS="SELECT FROM retention_restore('t')" watch_pass copy
left=$(sql -d copy -c 'SELECT bench.contents()')
[[ $left == "$wanted" ]] || die "$CASE: the restore left $left, not $wanted"

figure "Restoring $(with_commas "$ROWS") rows, against inserting them" "$MILLISECONDS / $inserting" times 2
figure 'Private memory of that restore' "$MEGABYTES" MB 64
