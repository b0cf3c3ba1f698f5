# Sourced by scripts/test, after setup.sh: the tests of pgvector need a PostgreSQL that has it.
# shellcheck shell=bash disable=SC2154  # setup.sh sets server_folders

server_has_pgvector() {
    local folder
    for folder in "$(dirname "$(command -v postgres || echo /)")" "${server_folders[@]}"; do
        [ -x "$folder/pg_config" ] && [ -e "$("$folder/pg_config" --sharedir)/extension/vector.control" ] && return
    done
    return 1
}

# Takes the machine's own server, or else conda-forge's. Fails if there is neither.
find_pgvector() {
    if [ -n "${PGVECTOR_PROGRAMS:-}" ] || server_has_pgvector; then
        return 0
    fi
    has micromamba || return 1
    # Not in the checkout: under root the server has an account of its own, which must be able to read its programs.
    local folder
    folder=/tmp/tagrel-pgvector-$(id -u)
    if [ ! -O "$folder" ] || [ ! -e "$folder/share/extension/vector.control" ]; then
        echo "Installing PostgreSQL with pgvector from conda-forge into $folder" >&2
        micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
            postgresql pgvector >&2 || exit 1
    fi
    export PGVECTOR_PROGRAMS=$folder/bin
}
