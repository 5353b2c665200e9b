# What the scripts of this folder share.

fail() {
    echo "$0: $1" >&2
    exit 1
}

# from_debian COMMAND PACKAGE: succeeds if the command is there, or root could install it.
from_debian() {
    command -v "$1" >/dev/null && return
    command -v apt-get >/dev/null && [ "$(id -u)" = 0 ] &&
        apt-get update -qq && apt-get install -qq -y --no-install-recommends "$2" >/dev/null
}
