# shellcheck shell=bash
# The test servers that cannot be installed as packages. Requires packages.sh.

# Outside the checkout, which the test user may be unable to enter. tests/remote/servers.c has the
# same path.
server_directory=/var/tmp/derivefs-test-servers-$(id -u)

# Debian's FTP servers conflict with each other, so these are only unpacked.
# unpack_ftp_server PACKAGE PROGRAM
unpack_ftp_server() {
    local package=$1 directory=$server_directory/$1 libraries
    if [ ! -x "$directory/usr/sbin/$2" ]; then
        echo "Unpacking $package in $directory"
        rm -rf "$directory"
        mkdir "$directory"
        (cd "$directory" && { apt-get -qq download "$package" 2> /dev/null ||
            { as_root apt-get -qq update && apt-get -qq download "$package"; }; }) || return
        dpkg-deb --extract "$directory"/*.deb "$directory" || return
    fi
    mapfile -t libraries < <(dpkg-deb --field "$directory"/*.deb Depends | tr , '\n' |
        awk '$1 ~ /^lib/ { print $1 }')
    install_missing "${libraries[@]}"
}

install_s3_server() {
    [ ! -x "$server_directory/garage/bin/garage" ] || return 0
    echo "Installing Garage in $server_directory/garage"
    rm -rf "$server_directory/garage"
    micromamba create --yes --quiet --prefix "$server_directory/garage" --override-channels \
        --channel conda-forge garage
}

# A server that is missing afterwards has its tests skipped, or failed if CI=true.
install_test_servers() (
    umask 022
    mkdir -p "$server_directory"
    if [ -L "$server_directory" ] || [ ! -O "$server_directory" ]; then
        echo "$server_directory belongs to another user" >&2
        exit 1
    fi
    exec 9> "$server_directory/lock"
    flock 9
    if command -v apt-get > /dev/null; then
        unpack_ftp_server pure-ftpd pure-ftpd || echo "Cannot unpack Pure-FTPd" >&2
        unpack_ftp_server proftpd-core proftpd || echo "Cannot unpack ProFTPD" >&2
    fi
    if command -v micromamba > /dev/null; then
        install_s3_server || echo "Cannot install Garage" >&2
    fi
)
