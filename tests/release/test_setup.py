"""scripts/setup.sh on simulated machines: its programs are stand-ins that answer as theirs would."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "scripts" / "setup.sh"
LINUX = {"uname": "echo Linux", "id": "echo 0", "c++": "", "apt-get": 'echo "apt-get $*" >&2'}
MAC = {
    "uname": '[ "$1" = -s ] && echo Darwin || echo arm64',
    "sw_vers": "echo 15.1.1",
    "brew": 'echo "brew $*" >&2',
    "python3": "",
    "c++": "",
}


def offers(python, postgresql):
    return {"apt-cache": f'[ "$2" = python3 ] && echo "  Candidate: {python}" || echo "  Candidate: {postgresql}"'}


@pytest.fixture
def set_up(tmp_path):
    def set_up(programs):
        for name in ("dirname", "grep", "sort", "head", "awk", "env"):
            (tmp_path / name).symlink_to(shutil.which(name))
        for name, body in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        script = f'set -eo pipefail; . "{SETUP}"; server_folders=(); find_needs 14; check_obstacles; install_packages'
        done = subprocess.run([shutil.which("bash"), "-c", script], env={"PATH": tmp_path}, capture_output=True)
        return done.returncode, done.stderr.decode()

    return set_up


def test_ubuntu_22_04_hears_of_both_old_versions_before_anything_is_installed(set_up):
    old = {"python3": "exit 1", "postgres": "echo postgres '(PostgreSQL)' 14.13"}
    status, said = set_up(LINUX | old | offers("3.10.6-1~22.04", "14+238"))
    assert (status, "apt-get install" in said) == (1, False)
    assert all(words in said for words in ("apt offers 3.10.6", "set PYTHON", "apt offers 14+238", "DATABASE_URL"))


def test_a_bare_debian_gets_python_and_postgresql(set_up):
    status, said = set_up(LINUX | offers("3.11.2-1+b1", "15+248"))
    assert status == 0
    assert {"python3-dev", "postgresql"} <= set(said.partition("apt-get install")[2].split())


@pytest.mark.parametrize(("program", "installs"), [("pg_ctl", True), ("initdb", True), ("postgres", False)])
def test_homebrews_libpq_is_not_taken_for_a_server(set_up, program, installs):
    status, said = set_up(MAC | {program: f"echo {program} '(PostgreSQL)' 17.2"})
    assert (status, "brew install postgresql@17" in said) == (0, installs)


def test_an_old_intel_mac_hears_all_at_once(set_up):
    status, said = set_up(MAC | {"uname": '[ "$1" = -s ] && echo Darwin || echo x86_64', "sw_vers": "echo 13.6"})
    assert (status, "brew install" in said) == (1, False)
    assert all(words in said for words in ("Intel", "macOS 14", "Docker Compose"))
