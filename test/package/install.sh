# shellcheck shell=bash
# The ways to install into the copy of PostgreSQL at STAGE, and what must work afterwards.

# dpkg gets a database of its own, in which the server's package is missing.
install_deb() {
	mkdir -p "$STAGE/dpkg"
	dpkg --instdir="$STAGE" --admindir="$STAGE/dpkg" --log=/dev/null --force-depends,not-root,bad-path --install "$1"
}

install_from_deb() {
	install_deb "$DEB"
}

# staged_pgxn COMMAND ARGUMENT...: the mirror is an empty one, so only the archive can serve.
staged_pgxn() {
	pgxn "$@" --pg_config "$STAGE_BIN/pg_config" --mirror "file://$WORK/no-mirror/" "$ARCHIVE"
}

# Only the Debian package is compiled with optimisation, which takes three times as long.
install_from_archive() {
	mkdir -p "$("$STAGE_BIN/pg_config" --libdir)" # pgxn wants to write there
	MAKEFLAGS="-j$(nproc) with_llvm=no COPT=-O0" staged_pgxn install --nosudo
}

load_with_pgxn() {
	createdb loaded
	staged_pgxn load --dbname loaded
	diff <(makefile_value EXTVERSION) <(installed_version loaded)
}

# installed_version DATABASE
installed_version() {
	sql -d "$1" -c "SELECT extversion FROM pg_extension WHERE extname = 'retention'"
}

make_clone() {
	make -C "$WORK/clone" -j "$(nproc)" PG_CONFIG="$STAGE_BIN/pg_config" "$@"
}

# With PGXS's defaults, so with LLVM bitcode.
install_from_clone() {
	copy_project "$WORK/origin"
	git -C "$WORK/origin" init -q
	git -C "$WORK/origin" add -A
	git -C "$WORK/origin" -c user.name=test -c user.email=test@localhost commit -qm 'The working tree'
	git clone -q "file://$WORK/origin" "$WORK/clone"
	make_clone COPT=-O0
	make_clone install
}

run_installcheck() {
	make_clone installcheck && return
	find "$WORK/clone" -name regression.diffs -exec cat {} +
	return 1
}

build_without_sources() {
	mkdir "$WORK/empty"
	make -C "$WORK/empty" -f "$ROOT/Makefile" PG_CONFIG="$PG_CONFIG" VPATH="$WORK/empty" 2>"$WORK/errors" && return 1
	grep 'no file matches src/' "$WORK/errors"
}

run_readme_example() {
	createdb example
	awk '/^```sql/ { inside = 1; next } inside && /^```/ { exit } inside' "$ROOT/README.md" | sql -d example
	diff <(echo 90) <(sql -d example -c 'SELECT count(*) FROM events')
}

list_objects() {
	local catalog
	for catalog in pg_namespace pg_class pg_type pg_proc pg_cast pg_operator pg_event_trigger; do
		echo "SELECT pg_describe_object(tableoid, oid, 0) FROM $catalog ORDER BY 1;"
	done | sql
}

install_elsewhere_and_drop() {
	local before
	sql -c 'CREATE SCHEMA "Other Place"'
	before=$(list_objects)
	sql -c 'CREATE EXTENSION retention SCHEMA "Other Place"' -c 'DROP EXTENSION retention'
	diff <(echo "$before") <(list_objects)
}
