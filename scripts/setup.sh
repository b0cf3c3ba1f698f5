# Shared by scripts/run and scripts/test: installs what is missing, saying so first. Source it; do not run it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
debian=()
homebrew=()

has() { command -v "$1" > /dev/null || [ -x "/usr/sbin/$1" ]; }

exists() {
    for path in "$@"; do [ -e "$path" ] && return; done
    return 1
}

# need "DEBIAN PACKAGES" "HOMEBREW PACKAGES"
need() {
    debian+=($1)
    homebrew+=($2)
}

install_needed() {
    if [ ${#debian[@]} -eq 0 ]; then
        return
    elif has apt-get; then
        echo "Installing from Debian: ${debian[*]}" >&2
        local as_root=(env DEBIAN_FRONTEND=noninteractive)
        if [ "$(id -u)" -ne 0 ]; then
            has sudo || { echo "As root, run: apt-get install ${debian[*]}" >&2; exit 1; }
            as_root=(sudo "${as_root[@]}")
        fi
        "${as_root[@]}" apt-get update -qq >&2
        "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${debian[@]}" >&2
    elif has brew; then
        [ ${#homebrew[@]} -eq 0 ] || { echo "Installing from Homebrew: ${homebrew[*]}" >&2; brew install "${homebrew[@]}" >&2; }
    else
        echo "Install these (named as in Debian), then run this again: ${debian[*]}" >&2
        exit 1
    fi
}

find_python() {
    # The pinned onnxruntime has no build for a later Python.
    local check='import ensurepip, os, sys, sysconfig
sys.exit(not (3, 11) <= sys.version_info < (3, 15) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
    for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
        "$python" -c "$check" 2> /dev/null && return
    done
    return 1
}

# make_environment "[EXTRAS]": again only when the pins have changed.
make_environment() {
    local stamp="$root/.venv/installed$1" pins
    pins=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    if [ "$(cat "$stamp" 2> /dev/null)" != "$pins" ]; then
        find_python || { echo "tagrel needs Python 3.11 to 3.14, with venv and its headers. Set PYTHON to one." >&2; exit 1; }
        echo "Installing the pinned dependencies into $root/.venv (a few minutes, once)" >&2
        [ -x "$root/.venv/bin/pip" ] || "$python" -m venv "$root/.venv"
        HNSWLIB_NO_NATIVE=1 "$root/.venv/bin/pip" install -q -c "$root/constraints.txt" -e "$root$1" >&2
        echo "$pins" > "$stamp"
    fi
    export PATH="$root/.venv/bin:$PATH"
}

find_python || need "python3 python3-venv python3-dev ca-certificates" python@3.13
has c++ || need g++ ""
[ -n "${TAGREL_DATABASE_URL:-}" ] || has pg_ctl \
    || exists /usr/lib/postgresql/*/bin/initdb /{opt/homebrew,usr/local}/opt/postgresql*/bin/initdb \
    || need postgresql postgresql@17
exists /usr/share/wordnet/index.sense /{opt/homebrew,usr/local}/opt/wordnet || need "wordnet-base wordnet-sense-index" wordnet
