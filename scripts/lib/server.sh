# shellcheck shell=bash
# Throwaway servers, run from a private copy of PostgreSQL.  All is removed when the script exits.
#
#   . "$(dirname "$0")/lib/server.sh"
#   prepare_postgres                  # or: prepare_postgres 18
#   server_start main "shared_preload_libraries = 'retention'"
#   sql -c 'CREATE EXTENSION retention'
#
# WORK is a scratch directory.  This file owns the EXIT trap; a script with more to clean up sets
# a trap of its own that ends by calling remove_workspace.

# shellcheck source=scripts/lib/postgres.sh
. "$(dirname "${BASH_SOURCE[0]}")/postgres.sh"

# PostgreSQL refuses to run as root.
as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid "$SERVER_USER" --regid "$(id -g "$SERVER_USER")" --clear-groups \
			env HOME="$SERVERS" USER="$SERVER_USER" LOGNAME="$SERVER_USER" "$@"
	else
		"$@"
	fi
}

# Makes WORK, and in it SERVERS, which only the servers' user can enter: they trust every client.
create_workspace() {
	[[ ${WORK_CREATED-} ]] && return
	# Nothing in the caller's environment may lead a client to another server.
	unset "${!PG@}"
	WORK=$(mktemp -d -t retention.XXXXXX)
	WORK_CREATED=yes
	SERVERS=$WORK/run
	trap remove_workspace EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	mkdir -m 700 "$SERVERS"
	((EUID == 0)) || return 0
	SERVER_USER=$(id -un postgres 2>/dev/null || echo nobody)
	chmod 755 "$WORK"
	chown "$SERVER_USER" "$SERVERS"
	as_server_user test -w "$SERVERS" || die "the user $SERVER_USER cannot reach $WORK; set TMPDIR=/tmp"
}

# stop_servers_below DIRECTORY
stop_servers_below() {
	local pidfile
	while read -r pidfile; do
		(cd / && as_server_user pg_ctl -D "${pidfile%/*}" -m immediate stop) &>/dev/null || true
	done < <(find "$1" -name postmaster.pid 2>/dev/null)
}

remove_workspace() {
	stop_servers_below "$SERVERS"
	rm -rf "$WORK"
}

# The sanitizers' runtime must be loaded before all else, and into the server alone.  It must
# also start first: started from within p11-kit's constructor, it deadlocks on the locale's lock.
preload_sanitizer() {
	echo 'void __asan_init(void); __attribute__((constructor)) static void start(void) { __asan_init(); }' |
		gcc -x c -shared -fPIC -Wl,-z,initfirst -o "$STAGE/asan_first.so" -
	mv "$STAGE_BIN/postgres" "$STAGE_BIN/postgres.real"
	cat >"$STAGE_BIN/postgres" <<-EOT
		#!/bin/sh
		export LD_PRELOAD='$(gcc -print-file-name=libasan.so):$STAGE/asan_first.so'
		export ASAN_OPTIONS=detect_leaks=0:abort_on_error=1:detect_stack_use_after_return=0
		export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
		exec '$STAGE_BIN/postgres.real' "\$@"
	EOT
	chmod 755 "$STAGE_BIN/postgres"
}

# conda-forge's programs cannot find their files relative to themselves.  Their paths are compiled
# in, padded with NULs so that an installer can rewrite them, and we do the same.
rewrite_prefix() {
	# shellcheck disable=SC2016 # the variables are Perl's
	grep -rlFZ "$1" "$STAGE_BIN" | OLD=$1 NEW=$STAGE$1 xargs -0 perl -0777 -pi -e '
		s{(\Q$ENV{OLD}\E[^\0]*\0+)}{
			my $field = $1;
			pack "Z" . length $field, $field =~ s/\Q$ENV{OLD}\E/$ENV{NEW}/gr
		}ge'
}

# stage_postgres DIRECTORY: copies PG_CONFIG's installation there, less any copy of this extension.
# PostgreSQL finds its files relative to its programs, so the copy is an installation of its own.
# Sets STAGE, STAGE_BIN, STAGE_EXTENSIONS and STAGE_PGXS.
# shellcheck disable=SC2034 # they are for the scripts that source this file
stage_postgres() {
	local bin lib share include
	{ read -r bin && read -r lib && read -r share && read -r include; } \
		< <("$PG_CONFIG" --bindir --pkglibdir --sharedir --includedir)
	STAGE=$1
	STAGE_BIN=$STAGE$bin
	STAGE_EXTENSIONS=$STAGE$share/extension
	STAGE_PGXS=$STAGE$lib/pgxs
	mkdir -p "$STAGE${include%/*}"
	tar -C / -c --exclude bitcode --exclude man --exclude terminfo \
		--exclude retention.so --exclude retention.control --exclude 'retention-*' \
		"${bin#/}" "${lib#/}" "${share#/}" | tar -C "$STAGE" -x
	ln -s "$include" "$STAGE$include"
	[[ ! -d ${bin%/bin}/conda-meta ]] || rewrite_prefix "${bin%/bin}"
	[[ ! ${SANITIZE-} ]] || preload_sanitizer
}

# prepare_postgres [MAJOR]: stages a server that has the extension, and puts its programs on PATH.
prepare_postgres() {
	create_workspace
	find_postgres "${1-}"
	stage_postgres "$WORK/pg$PG_MAJOR"
	build_extension "$STAGE"
	PATH=$STAGE_BIN:$PATH
}

# initdb runs once; each server starts from a copy.
create_template() {
	TEMPLATE=$SERVERS/template$PG_MAJOR
	[[ -d $TEMPLATE ]] && return
	(cd / && quietly as_server_user initdb -D "$TEMPLATE" -U postgres -A trust -N -E UTF8 \
		--locale=C.UTF-8) || die "initdb failed"
}

# server_socket NAME: the directory to give as "host".  The port is 5432.
server_socket() {
	echo "$SERVERS/$1"
}

# server_log NAME
server_log() {
	echo "$SERVERS/$1/server.log"
}

# server_use NAME: points clients at that server.
server_use() {
	export PGHOST=$SERVERS/$1 PGPORT=5432 PGUSER=postgres
}

# server_ctl NAME ARGUMENT...: pg_ctl, as in "server_ctl main -m immediate restart".
server_ctl() {
	(cd / && as_server_user pg_ctl -D "$SERVERS/$1/data" -l "$(server_log "$1")" -w -s "${@:2}" </dev/null)
}

# server_start NAME [SETTING]...: makes a new server, starts it, and points clients at it.
# Each SETTING is a line of postgresql.conf.
server_start() {
	local name=$1 home=$SERVERS/$1
	shift
	create_template
	as_server_user mkdir "$home"
	as_server_user cp -a "$TEMPLATE" "$home/data"
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$home'" "port = 5432" \
		"timezone = 'UTC'" "$@" >>"$home/data/postgresql.conf"
	server_ctl "$name" start || die "the server did not start: $(tail "$(server_log "$name")")"
	server_use "$name"
}

# server_remove NAME: stops the server and deletes its files.
server_remove() {
	stop_servers_below "$SERVERS/$1"
	rm -rf "${SERVERS:?}/$1"
}

# psql for scripts: bare values, and the first error ends it.
sql() {
	psql -qXAt -v ON_ERROR_STOP=1 "$@"
}
