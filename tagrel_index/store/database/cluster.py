"""The private PostgreSQL cluster, used when no database URL is set."""

import hashlib
import os
import pwd
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from tagrel_index.errors import SetupError

OLDEST_VERSION = 15
PROGRAM_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
CONFIGURATION = """
listen_addresses = ''
search_path = 'public, tagrel'  # the default would put the user's own tables in the schema that has the role's name
shared_buffers = 256MB
work_mem = 32MB
max_wal_size = 2GB
random_page_cost = 1.1
autovacuum_naptime = 10s
jit = off
"""


def folders_with(*programs: str) -> dict[int, Path]:
    """For each installed version of PostgreSQL that has all these programs, their folder."""
    on_path = (Path(folder, programs[0]) for folder in os.get_exec_path())
    # Debian's programs on the path are links to one wrapper, whose folder has none. The patterns find the real ones.
    folders = [program.resolve().parent for program in on_path if program.exists()]
    folders += [Path(sys.prefix, "bin"), *(found for pattern in PROGRAM_FOLDERS for found in Path("/").glob(pattern))]
    by_version: dict[int, Path] = {}
    for folder in folders:
        if all((folder / name).exists() for name in programs):
            words = subprocess.run([folder / programs[0], "--version"], capture_output=True, text=True).stdout.split()
            if len(words) > 2:
                by_version.setdefault(int(words[2][:2].rstrip(".")), folder)
    return by_version


def find_programs(version: str | None = None) -> Path:
    """The folder of PostgreSQL's server programs: those of `version`, or else the newest."""
    by_version = folders_with("pg_ctl", "initdb", "postgres")  # Homebrew's libpq has the first two and no server
    wanted = int(version) if version else max([OLDEST_VERSION, *by_version])
    if wanted in by_version:
        return by_version[wanted]
    if sys.platform == "darwin":
        remedy = f"Run `brew install postgresql@{version or 17}`"
    elif by_version:  # the system's own packages have given another version, and would only do so again
        remedy = f"This machine has {max(by_version)}. Install it from https://www.postgresql.org/download/linux/"
    else:
        remedy = f"Run `sudo apt-get install postgresql{'-' + version if version else ''}`"
    needed = f"PostgreSQL {version}" if version else f"PostgreSQL {OLDEST_VERSION} or later"
    raise SetupError(f"{needed} is not installed. {remedy}, or set TAGREL_DATABASE_URL.")


class Cluster:
    """A cluster tied to a home folder, reachable only through a socket in a folder that others cannot enter."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.data = home / "postgres"
        self.account = _server_account()
        # The socket is not under the home folder, because a socket's path may have 107 bytes at most.
        self.sockets = Path("/tmp", f"tagrel-{hashlib.sha256(bytes(home)).hexdigest()[:16]}")

    @property
    def url(self) -> str:
        return f"postgresql://tagrel@/postgres?host={quote(str(self.sockets))}"

    def running(self) -> bool:
        """Whether the server takes connections, by its own pid file."""
        try:
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            os.kill(int(lines[0]), 0)
            return lines[7].strip() == "ready" and (self.sockets / ".s.PGSQL.5432").exists()
        except (OSError, IndexError, ValueError):
            return False

    def start(self) -> None:
        if self.running():
            return
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.home / "postgres.lock"):
            if self.running():
                return
            if not (self.data / "PG_VERSION").exists():
                self._create()
            self._make_socket_folder()
            options = f"-k {self.sockets} -p 5432"
            # Starting is tried for ten seconds. A server that is still recovering or shutting down, or one whose home
            # was deleted, may hold the lock files for a while.
            for tries_left in reversed(range(20)):
                try:
                    self._control("start", "--log", str(self.data.resolve() / "server.log"), "--options", options)
                    return
                except SetupError:
                    if self.running():
                        return
                    if not tries_left:
                        raise
                    time.sleep(0.5)

    def stop(self, mode: str = "fast") -> bool:
        """Stop the server; False if it was not running."""
        if not self.running():
            return False
        self._control("stop", "--mode", mode)
        return True

    def _create(self) -> None:
        programs = find_programs()
        if self.data.is_symlink():
            raise SetupError(f"the data folder {self.data.readlink()} is gone. Restore it, or delete {self.data}.")
        for socket_file in self.sockets.glob(".s.PGSQL.*"):
            socket_file.unlink()  # left by the server of an earlier home at this path
        # Under root the server has an account of its own, which may be unable to enter the home folder. The data then
        # lives under /var/lib/tagrel, and the home has a link to it.
        reachable = self._run(["test", "-x", str(self.home)]).returncode == 0
        draft = self.home / "postgres.new" if reachable else Path("/var/lib/tagrel", secrets.token_hex(8))
        shutil.rmtree(draft, ignore_errors=True)
        if not draft.parent.exists():
            draft.parent.mkdir()
            draft.parent.chmod(0o711)
        draft.mkdir(mode=0o700)
        os.chown(draft, self.account.pw_uid, -1)
        flags = ["--username=tagrel", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        self._check(self._run([str(programs / "initdb"), *flags, str(draft)]), "create")
        with (draft / "postgresql.conf").open("a") as file:
            file.write(CONFIGURATION)
        if reachable:
            draft.rename(self.data)
        else:
            self.data.symlink_to(draft)

    def _make_socket_folder(self) -> None:
        try:
            self.sockets.mkdir(mode=0o700)
            os.chown(self.sockets, self.account.pw_uid, -1)
        except FileExistsError:
            found = self.sockets.lstat()
            if found.st_uid != self.account.pw_uid or found.st_mode & 0o077:
                raise SetupError(f"{self.sockets} is open to another user. Remove it and try again.") from None

    def _control(self, action: str, *flags: str) -> None:
        programs = find_programs((self.data / "PG_VERSION").read_text().strip())
        command = [str(programs / "pg_ctl"), action, "--wait", "--pgdata", str(self.data.resolve()), *flags]
        self._check(self._run(command), action)

    def _run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        as_root = os.geteuid() == 0
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"},
            start_new_session=True,  # Ctrl-C in the terminal must not reach the server
            user=self.account.pw_uid if as_root else None,
            group=self.account.pw_gid if as_root else None,
            extra_groups=[] if as_root else None,
        )

    def _check(self, result: subprocess.CompletedProcess[str], action: str) -> None:
        if result.returncode:
            cause = " ".join(result.stderr.split())
            raise SetupError(f"cannot {action} the private database: {cause} (log: {self.data / 'server.log'})")


def _server_account() -> pwd.struct_passwd:
    """The account that runs the server: the current one, except under root, as which PostgreSQL will not run."""
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")
