# shellcheck shell=bash
# The test suites.  A job is one call of run_SUITE, on a server of its own.  It prints its report,
# keeps its logs in the directory OUT, and writes "passed failed skipped" to the file TALLY.

# shellcheck source=scripts/lib/server.sh
. "$(dirname "${BASH_SOURCE[0]}")/server.sh"

JOB_SECONDS=600

# conda-forge has neither pgTAP nor the Perl modules; Debian's suit every version.
prepare_suites() {
	local packages=(libtap-parser-sourcehandler-pgtap-perl libipc-run-perl)
	local major=$MACHINE_MAJOR
	if [[ $PG_CONFIG == "$DEBIAN_PREFIX"/* ]]; then
		major=$PG_MAJOR
		packages+=("postgresql-$major-cron" "postgresql-$major-partman" "postgresql-$major-wal2json"
			"postgresql-$major-repack")
	fi
	install_debian_server "$major"
	ensure_packages "${packages[@]}" "postgresql-$major-pgtap" "postgresql-server-dev-$major"
	PGTAP_FILES=/usr/share/postgresql/$major/extension
	PERL_MODULES=$DEBIAN_PREFIX/$major/lib/pgxs/src/test/perl
}

stage_pgtap() {
	[[ -f $STAGE_EXTENSIONS/pgtap.control ]] || cp "$PGTAP_FILES"/pgtap* "$STAGE_EXTENSIONS"
}

# Perl tests run as the servers' user, who may be unable to read the checkout.
stage_checkout() {
	copy_project "$WORK/checkout"
	# The test of updates adds scripts of earlier versions.
	((EUID != 0)) || chown "$SERVER_USER" "$STAGE_EXTENSIONS"
}

# create_test_database NAME: one with the extension, pgTAP and the prelude.
create_test_database() {
	createdb "$1"
	sql -d "$1" -c 'CREATE EXTENSION retention' -f "$ROOT/test/lib/prelude.sql"
}

# directive NAME FILE: the values of the file's "-- NAME: value" lines.
directive() {
	sed -n "s/^-- $1: *//p" "$2"
}

run_pgtap() {
	local file=$1 extension settings
	for extension in $(directive requires "$file" | tr , ' '); do
		[[ -f $STAGE_EXTENSIONS/$extension.control ]] && continue
		report skip "$file" "$extension is not installed"
		echo 0 0 1 >"$TALLY"
		return
	done
	mapfile -t settings < <(directive setting "$file")
	server_start "$JOB" 'fsync = off' "${settings[@]}"
	create_test_database test
	PGDATABASE=test PGOPTIONS='-c client_min_messages=warning -c statement_timeout=120s' \
		perl "$ROOT/scripts/lib/run-tap.pl" "$file" "${file#"$ROOT"/}" 3>"$TALLY"
}

run_tap() {
	local file=$1 home=$SERVERS/$JOB copy
	as_server_user mkdir "$home"
	copy=$home/${file##*/}
	install -m 644 "$file" "$copy"
	cd "$WORK/checkout" || return
	as_server_user env TMPDIR="$home" TESTDIR="$home" TESTDATADIR="$home/tmp_check" \
		TESTLOGDIR="$home/tmp_check/log" PG_TEST_PORT_DIR="$SERVERS/ports" \
		PG_REGRESS="$STAGE_PGXS/src/test/regress/pg_regress" \
		PERL5LIB="$WORK/checkout/test/lib:$PERL_MODULES" \
		perl scripts/lib/run-tap.pl "$copy" "${file#"$ROOT"/}" "$JOB_SECONDS" 3>"$TALLY" && return
	tail -n 15 "$home"/tmp_check/log/regress_log_* | sed 's/^/      | /'
}

# judge_output FILE EXPECTED ACTUAL LOG: reports on one test of a pg_regress run.
judge_output() {
	local file=$1 expected=$2 actual=$3 name=${1##*/}
	if grep -Eq "^(test ${name%.*} +\.\.\. ok|ok [0-9]+ +- ${name%.*}) " "$4"; then
		report ok "$file"
	elif [[ ${ACCEPT-} && -s $actual ]]; then
		cp "$actual" "$expected"
		report ok "$file" "wrote ${expected#"$ROOT"/}"
	else
		report FAIL "$file"
		[[ -f $actual ]] || { cat "$4" && return 1; }
		diff -uN "$expected" "$actual" | head -n 200
		return 1
	fi
}

# run_driver PROGRAM DIRECTORY FILE...: runs the files in one database, as "make installcheck" does.
run_driver() {
	local program=$1 directory=$2 file names options passed=0 failed=0
	shift 2
	mapfile -t names < <(basename -a "${@%.*}")
	read -ra options < <(makefile_value TEST_OPTS)
	# The driver gives up at a test that has no expected file, so it gets a copy with empty ones.
	mkdir -p "$OUT/expected" "$directory/expected"
	find "$directory/expected" -name '*.out' -exec cp -t "$OUT/expected" {} +
	(cd "$OUT/expected" && touch "${names[@]/%/.out}")
	server_start "$JOB" 'fsync = off'
	(cd "$OUT" && timeout --foreground "$JOB_SECONDS" "$STAGE_PGXS/src/test/$program" \
		--bindir="$STAGE_BIN" --inputdir="$directory" --outputdir="$OUT" "${options[@]}" \
		--dbname="$DRIVER_DATABASE" "${names[@]}") &>"$OUT/driver.log" || true
	for file; do
		local output
		output=$(basename "${file%.*}").out
		if judge_output "$file" "$directory/expected/$output" "$OUT/results/$output" "$OUT/driver.log"; then
			passed=$((passed + 1))
		else
			failed=$((failed + 1))
		fi
	done
	echo "$passed $failed 0" >"$TALLY"
}

run_regress() {
	DRIVER_DATABASE=contrib_regression run_driver regress/pg_regress "$ROOT" "$@"
}

run_isolation() {
	DRIVER_DATABASE=isolation_regression \
		run_driver isolation/pg_isolation_regress "$ROOT/test/isolation" "$@"
}

# Ends a job however it went: saves its logs, and fails it if it gave no tally, or if a
# sanitizer or an assertion found a fault.
finish_job() {
	local name=$1 passed=0 failed=1 skipped=0
	set +e
	stop_servers_below "$SERVERS/$JOB"
	find "$SERVERS/$JOB" -maxdepth 3 -type f \( -name '*.log' -o -name 'regress_log_*' \) \
		-exec install -m 644 -t "$OUT" {} + 2>/dev/null
	server_remove "$JOB"
	if [[ -s $TALLY ]]; then
		read -r passed failed skipped <"$TALLY"
	else
		report FAIL "$name" "it could not be run"
	fi
	if grep -rhE -m 1 -A 25 --include '*.log' 'ERROR: AddressSanitizer|: runtime error: ' "$OUT"; then
		report FAIL "$name" "a sanitizer found a fault"
		failed=$((failed + 1))
	fi
	if grep -rh -m 1 -A 25 --include '*.log' 'TRAP: ' "$OUT"; then
		report FAIL "$name" "an assertion failed"
		failed=$((failed + 1))
	fi
	((failed == 0)) || echo "      server log and output: ${OUT#"$ROOT"/}/"
	echo "$passed $failed $skipped" >"$TALLY"
}

# run_job NUMBER SUITE FILE...: call it in a subshell.
run_job() {
	JOB=job$1
	TALLY=$WORK/$JOB.tally
	JOB_NAME=$2
	OUT=$BUILD/log/$2
	if [[ $2 != regress && $2 != isolation ]]; then
		JOB_NAME=$3
		OUT+=/$(basename "${3%.*}")
	fi
	rm -rf "$OUT"
	mkdir -p "$OUT"
	trap 'finish_job "$JOB_NAME"' EXIT
	"run_$2" "${@:3}"
}
