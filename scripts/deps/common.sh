# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2034
#
# Shared by the set-up scripts. Their standard output is their result, so messages go to
# standard error.

deps=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
cache=$(realpath -m "${MLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bdev_mls}")

say() {
	echo "[set-up] $*" >&2
}

die() {
	echo "error: $*" >&2
	exit 1
}

# Neither SPDK's makefiles nor ours can quote a path.
require_plain_path() {
	[[ $2 =~ ^[[:alnum:]_./+@-]+$ ]] ||
		die "$1 is '$2': make needs a path of letters, digits and _ . / + @ - only"
}

# Names a cache entry after the recipe on standard input.
recipe_hash() {
	sha256sum | cut -c1-12
}

# lock NAME: holds the lock until this process and its children have ended.
lock() {
	local fd
	mkdir -p "$cache/locks" || die "cannot write to $cache: set MLS_CACHE to another folder"
	exec {fd}>"$cache/locks/$1"
	if ! flock -n "$fd"; then
		say "waiting for another make, which is setting up $1"
		flock "$fd"
	fi
}

# once DIR COMMAND...: has COMMAND fill the cache entry DIR, unless some run already completed it.
once() {
	local dir=$1
	shift
	[[ -e $dir/complete ]] && return
	require_plain_path "the cache (MLS_CACHE)" "$cache"
	lock "$(basename "$dir")"
	[[ -e $dir/complete ]] && return
	"$@" >&2
	touch "$dir/complete"
}

# Dependencies are built with the system's tools alone: another Python lacks elftools, and the
# flags of the calling make are not meant for them.
use_system_tools() {
	export PATH=/usr/bin:/bin:/usr/sbin:/sbin
	unset MAKEFLAGS MAKELEVEL MFLAGS CC CXX CFLAGS CPPFLAGS LDFLAGS DESTDIR PREFIX BUILD V T
	unset PYTHONPATH PYTHONHOME
}

debian_codename() {
	sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# The Debian archive that this system already uses.
debian_mirror() {
	local mirror=${DEBIAN_MIRROR:-}
	# shellcheck disable=SC2016
	local query=(apt-get indextargets --format '$(REPO_URI)')
	[[ $mirror ]] || mirror=$("${query[@]}" 'Label: Debian' | sed -n 1p)
	[[ $mirror ]] ||
		mirror=$("${query[@]}" --no-release-info "Release: $(debian_codename)" | sed -n 1p)
	[[ $mirror ]] || die "apt's sources name no Debian archive: set DEBIAN_MIRROR to the URL of one"
	echo "$mirror"
}

# unpack_from_ceph PATH DIR: makes DIR a copy of one folder of the ceph tarball.
unpack_from_ceph() {
	local tarball slashes=${1//[^\/]/}
	tarball=$("$deps/fetch" ceph)
	mkdir -p "$2"
	tar -xf "$tarball" -C "$2" --no-same-owner --wildcards --no-wildcards-match-slash \
		--strip-components=$((${#slashes} + 2)) "*/$1" ||
		die "$tarball has no $1: set SPDK_DIR, and install libblake3"
}
