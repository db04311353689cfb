#!/bin/sh
# Installs the Debian packages that a task needs and this machine lacks.
set -eu

build="gcc libc6-dev libzydis-dev"
bench="$build g++ valgrind pigz pbzip2 xz-utils memcached"
test="$bench clang libclang-rt-dev rustc musl-tools binutils elfutils lld mold patchelf gdb"
test="$test dwz llvm libjemalloc2 libtcmalloc-minimal4 libipt-dev linux-perf"
real="$test chromium x264 redis-server python3 libpython3.11-testsuite"

case "${1:-}" in
build) wanted=$build ;;
bench) wanted=$bench ;;
test) wanted=$test ;;
real) wanted=$real ;;
*)
	echo "usage: $0 build|bench|test|real" >&2
	exit 2
	;;
esac

if ! command -v dpkg-query >/dev/null; then
	echo "$0: this is not Debian; assuming the equivalents of: $wanted" >&2
	exit 0
fi

missing=
for package in $wanted; do
	dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
		missing="$missing $package"
done

# Installing Prometheus would start a service, so its two programs are only unpacked.
tools=/usr/local/lib/hardrace-tests
unpack=
case $1 in
test | real) command -v promtool >/dev/null || [ -x $tools/promtool ] || unpack=prometheus ;;
esac
[ -n "$missing$unpack" ] || exit 0

sudo=
if [ "$(id -u)" -ne 0 ]; then
	if ! command -v sudo >/dev/null; then
		echo "$0: there is no sudo; as root, run: $0 $1" >&2
		exit 1
	fi
	sudo=sudo
fi

$sudo apt-get update -qq
if [ -n "$missing" ]; then
	echo "Installing$missing" >&2
	# shellcheck disable=SC2086 # one argument for each package
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
fi
if [ -n "$unpack" ]; then
	echo "Unpacking $unpack into $tools" >&2
	download=$(mktemp -d)
	trap 'rm -rf "$download"' EXIT
	(cd "$download" && apt-get download -qq $unpack && dpkg-deb -x ./*.deb .)
	$sudo install -D -t $tools "$download/usr/bin/prometheus" "$download/usr/bin/promtool"
fi
