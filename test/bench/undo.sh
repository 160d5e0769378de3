# shellcheck shell=bash
# As ordered, and the rows are kept for undo

load_events
policy "$BY_AGE, undo_for => '7 days'"
compare 2.5 'one DELETE' "$DELETE"
figure 'The size of the store, against that of the rows' \
	"$(sql -d copy -c "SELECT 2.0 * sum(bytes) FROM retention_undoable") / $(sql -d original -c "SELECT pg_table_size('t')")" times 1
