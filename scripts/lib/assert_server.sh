# shellcheck shell=bash
# Builds PostgreSQL with --enable-cassert, from the distribution's source package.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The suites use XML.
ASSERT_OPTIONS=(--enable-cassert --enable-debug --with-icu --with-libxml --without-readline CFLAGS=-Og)

# fetch_postgres_source MAJOR: unpacks upstream's part of the source package into the current
# directory.  apt gets a list of sources and a state of its own, so the machine's stay as they are.
fetch_postgres_source() {
	local version apt=(apt-get -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt")
	mkdir -p apt/lists/partial
	apt_update
	apt-cache madison "postgresql-$1" |
		sed -n 's,.*| \([^ ]*\) \([^ ]*\)/\([^ /]*\) [^ ]* Packages$,deb-src \1 \2 \3,p' |
		sort -u >apt/sources.list
	[[ -s apt/sources.list ]] || die "this distribution has no source package of PostgreSQL $1"
	quietly "${apt[@]}" update || return
	# A mirror may list a version whose files it lacks, so take the newest that it has.
	for version in $(apt-cache madison "postgresql-$1" | cut -d '|' -f 2); do
		if ! quietly "${apt[@]}" source --download-only "postgresql-$1=$version"; then
			note "Cannot fetch version $version; looking for another."
			continue
		fi
		tar -x --strip-components 1 -f "postgresql-$1_${version%%-*}.orig.tar.bz2"
		return
	done
	return 1
}

# build_assert_server MAJOR PREFIX: does nothing if PREFIX has a whole build with these options.
# MAKEFLAGS can set the number of jobs.
build_assert_server() (
	local major=$1 prefix=$2
	[[ $(cat "$prefix/complete" 2>/dev/null) == "${ASSERT_OPTIONS[*]}" ]] && return
	ensure_packages bison bzip2 flex libicu-dev libxml2-dev pkg-config zlib1g-dev
	note "Building PostgreSQL $major with assertions in $prefix; this takes some minutes, once"
	rm -rf "$prefix" && mkdir -p "$prefix/source" && cd "$prefix/source" || exit
	fetch_postgres_source "$major" || die "cannot fetch the source package postgresql-$major"
	export MAKEFLAGS=${MAKEFLAGS:--j$(nproc)}
	quietly ./configure --prefix="$prefix" "${ASSERT_OPTIONS[@]}" || die "cannot configure PostgreSQL $major"
	quietly make install-world-bin || die "cannot build PostgreSQL $major"
	rm -rf "$prefix/source"
	echo "${ASSERT_OPTIONS[*]}" >"$prefix/complete"
)
