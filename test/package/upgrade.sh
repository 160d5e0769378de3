# shellcheck shell=bash
# The Debian package takes over from an earlier version.  RELEASE is a folder of test/upgrade/released.

# has_history_of RELEASE: a source archive or a shallow clone lacks the release's commit.
has_history_of() {
	git -C "$ROOT" cat-file -e "$(<"$1/commit")" 2>/dev/null
}

# fill_release RELEASE: starts a server whose database has that version, with policies and holds.
fill_release() {
	server_start "${1##*/}" 'fsync = off'
	sql -c 'CREATE ROLE alice' -c "CREATE EXTENSION retention VERSION '${1##*/}'" -f "$1/filled.sql"
}

# The counts are those of $PURGED_ROWS in test/lib/FilledDatabase.pm.
update_and_purge() {
	sql -c 'ALTER EXTENSION retention UPDATE' -c 'SELECT retention_resume()' -c 'SELECT FROM retention_apply()'
	diff <(makefile_value EXTVERSION) <(installed_version postgres)
	diff <(echo '58|58|12') <(sql -c 'SET search_path = "Shop"' \
		-c 'SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM items), (SELECT count(*) FROM results)')
}

# upgrade_released_package RELEASE: builds that release's own package, and follows docs/upgrading.md.
upgrade_released_package() {
	local version=${1##*/} source=$WORK/release
	rm -rf "$source" && mkdir "$source"
	git -C "$ROOT" archive "$(<"$1/commit")" | tar -C "$source" -x
	COPT=-O0 "$source/scripts/package" --pg "$PG_MAJOR"
	install_deb "$source"/build/dist/*.deb
	fill_release "$1"
	install_deb "$DEB"
	[[ ! -e $STAGE_EXTENSIONS/retention--$version.sql ]]
	update_and_purge
}

# upgrade_saved_script RELEASE: without the release's library, only the package's update script is tested.
upgrade_saved_script() {
	install_deb "$DEB"
	cp "$1/install.sql" "$STAGE_EXTENSIONS/retention--${1##*/}.sql"
	fill_release "$1"
	update_and_purge
}
