# Shared by scripts/run and scripts/test: installs what is missing, saying so first. Source it; do not run it.
# It keeps to bash 3.2, which is what macOS has.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
debian=()
homebrew=()
obstacles=()
server_folders=(/usr/lib/postgresql/*/bin /usr/pgsql-*/bin /{opt/homebrew,usr/local}/opt/postgresql*/bin)
pythons=("${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11)

has() { command -v "$1" > /dev/null || [ -x "/usr/sbin/$1" ]; }

exists() {
    for path in "$@"; do [ -e "$path" ] && return; done
    return 1
}

# need "DEBIAN PACKAGES" "HOMEBREW PACKAGES"
# shellcheck disable=SC2206  # each argument is a list of words
need() {
    debian+=($1)
    homebrew+=($2)
}

# at_least VERSION OLDEST, for versions such as 3.10.6-1~22.04 and 14+238.
at_least() {
    local version
    version=$(echo "$1" | grep -oE '^[0-9.]+') || return 1
    [ "$(printf '%s\n' "$2" "$version" | sort -t. -k1,1n -k2,2n | head -1)" = "$2" ]
}

find_python() {
    # The pinned onnxruntime has no build for a later Python.
    local check='import ensurepip, os, sys, sysconfig
sys.exit(not (3, 11) <= sys.version_info < (3, 15) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
    for python in "${pythons[@]}"; do
        "$python" -c "$check" 2> /dev/null && return
    done
    return 1
}

# Homebrew's libpq has pg_ctl and initdb too, so it is the server program itself that is looked for.
has_server() {
    local folder program programs=("$(command -v postgres || true)")
    for folder in "${server_folders[@]}"; do programs+=("$folder/postgres"); done
    for program in "${programs[@]}"; do
        [ -x "$program" ] && at_least "$("$program" --version | awk '{print $3}')" 15 && return
    done
    return 1
}

# find_needs OLDEST_MACOS: what tagrel itself needs.
find_needs() {
    if [ "$(uname -s)" = Darwin ]; then
        [ "$(uname -m)" = arm64 ] || obstacles+=("The pinned numba and onnxruntime have no build for an Intel Mac.")
        at_least "$(sw_vers -productVersion)" "$1" || obstacles+=("The pinned packages need macOS $1 or later.")
        [ ${#obstacles[@]} -eq 0 ] || obstacles+=("On this Mac, run tagrel with Docker Compose; see docs/operations.md.")
    fi
    find_python || need "python3 python3-venv python3-dev ca-certificates" python@3.13
    has c++ || need g++ ""
    [ -n "${TAGREL_DATABASE_URL:-}" ] || has_server || need postgresql postgresql@17
    exists /usr/share/wordnet/index.sense /{opt/homebrew,usr/local}/opt/wordnet \
        || need "wordnet-base wordnet-sense-index" wordnet
}

# offered_too_old PACKAGE OLDEST: whether the package is needed, and apt would install a version that is of no use.
offered_too_old() {
    [[ " ${debian[*]} " = *" $1 "* ]] || return 1
    offered=$(LC_ALL=C apt-cache policy "$1" | awk '$1 == "Candidate:" {print $2}')
    ! at_least "$offered" "$2"
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Say all that stands in the way at once, before anything is installed.
check_obstacles() {
    if [ ${#debian[@]} -gt 0 ] && has apt-get; then
        if [ "$(id -u)" -eq 0 ] || has sudo; then
            as_root apt-get update -qq >&2
        else
            obstacles+=("There is no sudo. As root, run: apt-get install ${debian[*]}")
        fi
        if offered_too_old python3 3.11; then
            obstacles+=("tagrel needs Python 3.11 to 3.14, and apt offers $offered. Install one with uv, pyenv or conda, \
and set PYTHON to its path.")
        fi
        if offered_too_old postgresql 15; then
            obstacles+=("tagrel needs PostgreSQL 15 or later, and apt offers $offered. Add PostgreSQL's own repository \
(https://www.postgresql.org/download/linux/), or set TAGREL_DATABASE_URL to a server elsewhere.")
        fi
    elif [ ${#debian[@]} -gt 0 ] && ! has brew; then
        obstacles+=("There is neither apt nor Homebrew. Install these (named as in Debian): ${debian[*]}")
    fi
    if [ ${#obstacles[@]} -gt 0 ]; then
        printf '%s\n' "${obstacles[@]}" "Nothing was installed. docs/installing.md has more." >&2
        exit 1
    fi
}

install_packages() {
    if [ ${#debian[@]} -gt 0 ] && has apt-get; then
        echo "Installing from Debian: ${debian[*]}" >&2
        local flags=(-y -qq --no-install-recommends)
        # A CI machine is thrown away after a crash, so dpkg need not wait for the disk after each file.
        [ -z "${CI:-}" ] || flags+=(-o Dpkg::Options::=--force-unsafe-io)
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install "${flags[@]}" "${debian[@]}" >&2
    elif [ ${#homebrew[@]} -gt 0 ]; then
        echo "Installing from Homebrew: ${homebrew[*]}" >&2
        brew install "${homebrew[@]}" >&2
    fi
}

# make_environment "[EXTRAS]": again only when the pins have changed.
make_environment() {
    local stamp="$root/.venv/installed$1" bin="$root/.venv/bin" pins
    pins=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    [ "$(cat "$stamp" 2> /dev/null)" != "$pins" ] || return 0
    find_python || { echo "tagrel needs Python 3.11 to 3.14, with venv and its headers. Set PYTHON to one." >&2; exit 1; }
    echo "Installing the pinned dependencies into $root/.venv (a minute or two, once)" >&2
    [ -x "$bin/pip" ] || "$python" -m venv "$root/.venv"
    (
        cd "$root" || exit
        export HNSWLIB_NO_NATIVE=1 CPPFLAGS="${CPPFLAGS:-} -g0"  # debugging symbols only slow the compiler
        "$bin/pip" install -q -c constraints.txt uv
        # The tests compile what they import as they go, which is a small part of what they install.
        [ "$1" = "[dev]" ] || export UV_COMPILE_BYTECODE=1
        # uv is much faster, but does not read pip's settings, such as the address of a mirror.
        "$bin/uv" pip install -q --python "$bin/python" -c constraints.txt -e ".$1" \
            || { echo "Trying again with pip" >&2; "$bin/pip" install -q -c constraints.txt -e ".$1"; }
    ) >&2
    echo "$pins" > "$stamp"
}

# set_up "[EXTRAS]"
set_up() {
    check_obstacles
    if find_python && has c++; then
        # The system's packages stay in the foreground, where sudo can ask for a password.
        make_environment "$1" &
        local making=$!
        install_packages || { wait "$making"; exit 1; }
        wait "$making"
    else
        install_packages
        make_environment "$1"
    fi
    export PATH="$root/.venv/bin:$PATH"
}
