# shellcheck shell=bash
# Ten times the rows that a trigger refuses, one in 20 of those that expire

# prepare COUNT
prepare() {
	ROWS=$(($1 * 40)) create_events
	load "CREATE FUNCTION spare() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN OLD.id % 20 > 0 THEN OLD END; END'" \
		'CREATE TRIGGER spare BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION spare()'
	policy "$BY_AGE"
}

verify() {
	require_rows original $(($1 * 21))
}

# Prints the transaction ids that a pass uses.
count_ids() {
	local next='SELECT pg_snapshot_xmax(pg_current_snapshot())' before
	before=$(sql -c "$next")
	log_batches original
	verify "$count"
	echo $(($(sql -c "$next") - before))
}

count=$((ROWS / 1000))
tenfold 'A pass in which %s rows are refused' "$count"
prepare "$count"
first=$(count_ids)
later=$(count_ids)
figure 'Transaction ids for each refused row' "$first / $count" ids
figure 'The same in each later pass' "$later / $count" ids
