# shellcheck shell=bash
# The Debian and Ubuntu packages that the scripts need, and how to get the missing ones.
# shellcheck disable=SC2034

build_packages=(
    gcc libc6-dev meson ninja-build pkg-config fuse3
    libcurl4-openssl-dev libfuse3-dev libglib2.0-dev libjansson-dev libpcre2-dev libsqlite3-dev
    libarchive-dev libxml2-dev libxxhash-dev zlib1g-dev
)

test_packages=(
    check git python3 rsync curl bindfs busybox xfsprogs
    cdo netcdf-bin gdal-bin zip unzip bzip2 xz-utils zstd
    python3-xarray python3-netcdf4 python3-zarr r-base-core gdb strace
    graphviz jq mandoc zsh
    vsftpd openssh-server nginx-light tinyproxy-bin openssl libnss-wrapper libuid-wrapper
    slurmctld slurmd slurm-client munge iproute2
)

bench_packages=(python3 make tup snakemake bindfs cdo python3-xarray python3-netcdf4)

lint_packages=(git clang-format-22 clang-tidy-22 shellcheck flake8 mypy)

fuzz_packages=(clang-22 libclang-rt-22-dev)

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# One name a line, with the names that installed packages provide.
installed_packages() {
    dpkg-query -W -f '${db:Status-Status} ${Package},${Provides}\n' |
        sed -n 's/^installed //p' | tr , '\n' | awk 'NF { print $1 }' | sort -u
}

# Some test packages are servers. The tests start their own, so the system's must stay off.
install_without_services() (
    local before policy=/usr/sbin/policy-rc.d
    before=$(installed_packages)
    if [ ! -e $policy ]; then
        trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee $policy > /dev/null
        as_root chmod +x $policy
    fi
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    as_root "${apt[@]}" update
    as_root "${apt[@]}" install --no-install-recommends "$@"

    command -v systemctl > /dev/null || return 0
    comm -13 <(echo "$before") <(installed_packages) |
        { xargs -r dpkg-query -L 2> /dev/null || true; } |
        sed -nE 's,^.*/systemd/system/([^/@]+\.(service|socket))$,\1,p' |
        while read -r unit; do as_root systemctl --quiet disable "$unit"; done
)

install_missing() {
    if ! command -v dpkg-query > /dev/null; then
        echo "This is not Debian or Ubuntu. Assuming that it has the equivalents of: $*" >&2
        return
    fi
    local missing
    mapfile -t missing < <(comm -13 <(installed_packages) <(printf '%s\n' "$@" | sort -u))
    if [ ${#missing[@]} -gt 0 ]; then
        echo "Installing ${missing[*]}"
        install_without_services "${missing[@]}"
    fi
}
