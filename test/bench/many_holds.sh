# shellcheck shell=bash
# Ten times the holds: placing them, and a pass

place() {
	echo "SELECT FROM generate_series(1, $1) n, retention_hold('t', 'dispute ' || n, 'id = ' || n * 5)"
}

count=$((ROWS / 200))

# shellcheck disable=SC2034 # tenfold runs PASS
# prepare COUNT
prepare() {
	ROWS=$(($1 * 20)) create_events
	policy "$BY_AGE"
	if [[ $placed ]]; then load "$(place "$1")"; else PASS=$(place "$1"); fi
}

verify() {
	[[ $(sql -d original -c 'SELECT count(*) FROM retention_holds') == "$1" ]] || die "$CASE: there are not $1 holds"
	[[ ! $placed ]] || require_rows original $(($1 * 11))
}

placed=yes tenfold 'A pass over a table with %s holds' "$count"
placed='' tenfold 'Placing %s holds' "$count"
