#!/bin/sh
# Usage: scripts/deps.sh [--advise|--list] GROUP...    where a group is build, test, fuzz, cuda, arm or lint
# Installs the Debian or Ubuntu packages that are missing. On another system it names them and
# succeeds, since they may well be there under other names. --advise only names them.
# --list prints all of the groups' packages.
set -eu

say() {
    echo "deps: $*" >&2
}

# "A|B": either will do, and A is the one to install.
packages_of() {
    case $1 in
    build)
        echo gcc libc6-dev 'pkg-config|pkgconf' ca-certificates libcjson-dev libhdf5-dev \
            zlib1g-dev libzstd-dev libzip-dev libdeflate-dev libcsv-dev \
            'libcurl4-openssl-dev|libcurl4-gnutls-dev|libcurl4-nss-dev' libssl-dev \
            libopenblas-dev liblapacke-dev libpcre2-dev libutf8proc-dev libpng-dev libjpeg-dev \
            libexif-dev libmicrohttpd-dev
        ;;
    test) echo fonts-dejavu-core libcmocka-dev libsimde-dev locales python3 python3-venv ;;
    fuzz) echo clang libclang-rt-dev ;;
    cuda) echo g++ ;;
    arm) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user 'pkg-config|pkgconf' ;;
    lint) echo clang-format clang-tidy shellcheck ;;
    *)
        say "unknown group '$1'; choose from build, test, fuzz, cuda, arm and lint"
        exit 2
        ;;
    esac
}

# Prints, each after a space, the packages in $1 that the lines of $2 do not satisfy.
missing_from() {
    for choices in $1; do
        echo "$2" | grep -qxF "$(echo "$choices" | tr '|' '\n')" || printf ' %s' "${choices%%|*}"
    done
}

installed_packages() {
    dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'
}

has() {
    command -v "$1" >/dev/null
}

apt_get() {
    set -- env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120 "$@"
    if [ "$(id -u)" -ne 0 ]; then
        set -- sudo "$@"
    fi
    "$@" >&2
}

install_packages() {
    set -- install --yes --no-install-recommends --no-remove "$@"
    # The package lists may be absent, as in a fresh container, which a dry run shows; or stale,
    # which only a download shows.
    if apt-get --simulate "$@" >/dev/null 2>&1 && apt_get "$@"; then
        return
    fi
    say "updating the package lists"
    apt_get update || say "some lists could not be updated; trying with the others"
    apt_get "$@"
}

mode=
case ${1-} in --advise | --list)
    mode=$1
    shift
    ;;
esac

if [ $# -eq 0 ]; then
    say "usage: $0 GROUP...    where a group is build, test, fuzz, cuda, arm or lint"
    exit 2
fi

wanted=
for group; do
    wanted="$wanted $(packages_of "$group")"
done

if [ "$mode" = --list ]; then
    missing_from "$wanted" ""
    exit 0
fi

if ! has dpkg-query || ! has apt-get; then
    say "this is not Debian or Ubuntu; make sure that you have the equivalents of:$(
        missing_from "$wanted" ""
    )"
    exit 0
fi

missing=$(missing_from "$wanted" "$(installed_packages)")
if [ -z "$missing" ]; then
    exit 0
fi

if [ "$mode" = --advise ]; then
    say "packages are missing; as root, run: apt-get update && apt-get install$missing"
    exit 0
fi

if [ "$(id -u)" -eq 0 ] || has sudo; then
    say "installing the missing packages:$missing"
    # shellcheck disable=SC2086 # one argument for each package
    if install_packages $missing; then
        exit 0
    fi
fi
say "cannot install packages; as root, run: apt-get update && apt-get install$missing"
exit 1
