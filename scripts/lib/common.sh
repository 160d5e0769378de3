# shellcheck shell=bash
# What every script needs: the project's root, messages, and Debian packages.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

# A server that runs as another user must be able to read what we write.
umask 022
export LC_ALL=C.UTF-8

note() {
	printf '%s\n' "$*" >&2
}

die() {
	note "${0##*/}: $*"
	exit 1
}

# report STATUS NAME [REMARK]
report() {
	printf '%-4s  %s%s\n' "$1" "${2#"$ROOT"/}" "${3:+  ($3)}"
}

# Prints the comment at the top of the running script.
usage() {
	sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) && return
	note "$output"
	return 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "this needs root or sudo: $*"
	fi
}

package_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

apt_update() {
	[[ ${APT_UPDATED-} ]] && return
	command -v apt-get >/dev/null || die "setting up needs Debian or Ubuntu; see docs/install.md"
	# One unreachable source fails the update, yet the others may have all that we need.
	quietly as_root apt-get update || note "Going on with the package lists at hand."
	APT_UPDATED=yes
}

# ensure_packages PACKAGE...: installs those that are missing.
ensure_packages() {
	local package missing=()
	for package; do
		package_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	note "Installing ${missing[*]}"
	apt_update
	quietly as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
		apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" \
		</dev/null || die "cannot install ${missing[*]}"
}

# makefile_value NAME: the value of a plain assignment in the Makefile.
makefile_value() {
	sed -n "s/^$1 = //p" "$ROOT/Makefile" | sed 's/[$](EXTENSION)/retention/g'
}

# The project's files, less what builds and tests leave behind.  A source archive has no git to ask.
project_files() {
	local pattern ignored=(-name .git)
	while read -r pattern; do
		case $pattern in
		'' | '#'*) ;;
		/*) ignored+=(-o -path ".${pattern%/}") ;;
		*) ignored+=(-o -name "${pattern%/}") ;;
		esac
	done <"$ROOT/.gitignore"
	(cd "$ROOT" && find . \( "${ignored[@]}" \) -prune -o -type f -printf '%P\n' | sort)
}

# copy_project DIRECTORY: a copy that everyone can read.
copy_project() {
	mkdir -p "$1"
	project_files | tar -C "$ROOT" -c --mode u+w,go=rX --verbatim-files-from -T - |
		tar -C "$1" -x --no-same-owner
}
