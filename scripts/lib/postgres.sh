# shellcheck shell=bash
# Finds or fetches a PostgreSQL installation, and builds the extension for it under build/.

# shellcheck source=scripts/lib/assert_server.sh
. "$(dirname "${BASH_SOURCE[0]}")/assert_server.sh"

SUPPORTED_MAJORS=(14 15 16 17 18)
DEBIAN_PREFIX=/usr/lib/postgresql
SANITIZER_FLAGS='-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'

# The newest supported version that is installed, else the one that the distribution offers.
machine_major() {
	local major newest=
	for major in "${SUPPORTED_MAJORS[@]}"; do
		[[ -x $DEBIAN_PREFIX/$major/bin/postgres ]] && newest=$major
	done
	if [[ ! $newest ]]; then
		apt_update
		newest=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]\+\)$/\1/p')
	fi
	[[ $newest ]] || die "this distribution offers no package of PostgreSQL"
	echo "$newest"
}

# Debian's server package creates and starts a cluster, unless it is told not to.
install_debian_server() {
	local override=/etc/postgresql-common/createcluster.d/retention-setup.conf
	package_installed "postgresql-$1" && return
	ensure_packages postgresql-common
	as_root mkdir -p "${override%/*}"
	echo 'create_main_cluster = false' | as_root tee "$override" >/dev/null
	(
		trap 'as_root rm -f "$override"' EXIT
		ensure_packages "postgresql-$1"
	)
}

use_debian_postgres() {
	install_debian_server "$1"
	ensure_packages "postgresql-server-dev-$1"
	PG_CONFIG=$DEBIAN_PREFIX/$1/bin/pg_config
}

# Where fetched programs are kept.  A server reads time zones from where it was installed, and runs
# as another user than root, so root's copy cannot lie in its home.
cache_directory() {
	if [[ ${RETENTION_CACHE-} ]]; then
		echo "$RETENTION_CACHE"
	elif ((EUID == 0)); then
		echo /var/cache/retention
	else
		echo "${XDG_CACHE_HOME:-$HOME/.cache}/retention"
	fi
}

fetch_conda_postgres() {
	local major=$1 prefix=$2
	[[ -x $prefix/bin/postgres ]] && return
	command -v micromamba >/dev/null ||
		die "PostgreSQL $major is not installed: install postgresql-$major, or micromamba to fetch it"
	note "Fetching PostgreSQL $major from conda-forge into $prefix"
	quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "postgresql=$major" ||
		die "cannot fetch PostgreSQL $major"
}

# conda-forge's builds name a compiler that we do not have, and assume an older C library.
use_conda_postgres() {
	local prefix cflags
	prefix=$(cache_directory)/pg$1
	mkdir -p "${prefix%/*}"
	{ flock 9 && fetch_conda_postgres "$1" "$prefix"; } 9>"$prefix.lock"
	[[ -f $prefix/include/xlocale.h ]] || echo '#include <locale.h>' >"$prefix/include/xlocale.h"
	PG_CONFIG=$prefix/bin/pg_config
	cflags=$("$PG_CONFIG" --cflags)
	MAKE_ARGS+=(CC=gcc "CFLAGS=${cflags/-Wmissing-variable-declarations/}")
}

use_assert_postgres() {
	local prefix
	prefix=$(cache_directory)/pg$1-assert
	mkdir -p "${prefix%/*}"
	{ flock 9 && build_assert_server "$1" "$prefix"; } 9>"$prefix.lock" || exit
	PG_CONFIG=$prefix/bin/pg_config
}

# find_postgres [MAJOR]: sets PG_CONFIG, PG_MAJOR, MACHINE_MAJOR, and the MAKE_ARGS that a build needs.
# With ASSERT set, it finds a server that has assertions.
find_postgres() {
	[[ ${MACHINE_MAJOR-} ]] || MACHINE_MAJOR=$(machine_major) || exit
	PG_MAJOR=${1:-$MACHINE_MAJOR}
	[[ " ${SUPPORTED_MAJORS[*]} " == *" $PG_MAJOR "* ]] ||
		die "PostgreSQL $PG_MAJOR is not supported; the versions are ${SUPPORTED_MAJORS[*]}"
	ensure_packages gcc libc6-dev make libkrb5-dev
	MAKE_ARGS=(with_llvm=no)
	if [[ ${ASSERT-} ]]; then
		use_assert_postgres "$PG_MAJOR"
	elif [[ $PG_MAJOR == "$MACHINE_MAJOR" || -x $DEBIAN_PREFIX/$PG_MAJOR/bin/postgres ]]; then
		use_debian_postgres "$PG_MAJOR"
	else
		use_conda_postgres "$PG_MAJOR"
	fi
}

# Objects that were compiled for another server or with other flags must go.
discard_stale_objects() {
	local recipe
	recipe=$("$PG_CONFIG" --version && echo "$PG_CONFIG" "${MAKE_ARGS[@]}" "$@" && cat "$ROOT/Makefile")
	[[ $recipe == "$(cat "$BUILD/recipe" 2>/dev/null)" ]] && return
	rm -rf "$BUILD/src"
	echo "$recipe" >"$BUILD/recipe"
}

# build_extension DESTDIR: compiles what changed and installs below DESTDIR.  Sets BUILD.
# With SANITIZE set, it compiles in AddressSanitizer and UBSan.
build_extension() {
	local cflags="-MMD -MP${SANITIZE:+ $SANITIZER_FLAGS}"
	BUILD=$ROOT/build/pg$PG_MAJOR${ASSERT:+-assert}${SANITIZE:+-sanitize}
	mkdir -p "$BUILD"
	{
		flock 9
		discard_stale_objects "$cflags"
		# make would not notice that a source file of these has been removed.
		rm -f "$BUILD"/retention.so "$BUILD"/retention--*.sql
		# The compiler's dependency files stand in for the Makefile's rule that all depends on all.
		make -s -C "$BUILD" -f ../../Makefile -j "$(nproc)" \
			--eval '-include src/*.d src/*/*.d src/*/*/*.d' HEADER_FILES= \
			PG_CONFIG="$PG_CONFIG" "${MAKE_ARGS[@]}" PG_CFLAGS="$cflags" DESTDIR="$1" install >&2 ||
			die "the build failed"
	} 9>"$BUILD/lock"
}
