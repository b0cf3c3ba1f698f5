"""Real brokers and PgBouncer, as plain processes on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from kombu import Connection

from tests.service import eventually

PASSWORD = "s3cret-for-tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"], "/usr/sbin"]))
    assert found, f"{name} is not installed; scripts/test --slow installs it"
    return found


class Server:
    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="tagrel-test-"))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self, command, **options):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        eventually(lambda: listening(self.port) or self.process.poll() is not None, 180)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not listening(self.port))


class Redis(Server):
    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD, "--save", ""]
        self.launch([program("redis-server"), *flags], cwd=self.folder)

    def flush(self):
        with Connection(self.url) as connection:
            connection.default_channel.client.flushall()


class RabbitMQ(Server):
    def __enter__(self):
        self.epmd_port, self.node_port = free_port(), free_port()
        self.epmd = subprocess.Popen([program("epmd"), "-address", "127.0.0.1", "-port", str(self.epmd_port)])
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.epmd.kill()
        self.epmd.wait()

    @property
    def url(self):
        return f"amqp://tagrel:{PASSWORD}@127.0.0.1:{self.port}//"

    def start(self):
        (self.folder / "plugins").write_text("[].")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\ndefault_user = tagrel\ndefault_pass = {PASSWORD}\n"
        )
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": str(self.epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "tagrel@localhost",
            "RABBITMQ_DIST_PORT": str(self.node_port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "logs"),
        }
        # Debian's wrapper on the PATH would switch to a system user.
        self.launch([program("rabbitmq-server", "/usr/lib/rabbitmq/bin")], env=environment, cwd=self.folder)

    def flush(self):
        with Connection(self.url) as connection:
            for lane in ("uploads", "bulk"):
                connection.default_channel.queue_delete(f"tagrel.{lane}")


class PgBouncer(Server):
    """In transaction mode, in front of a database of the tests' cluster."""

    def __init__(self, cluster, database):
        super().__init__()
        self.cluster, self.database = cluster, database

    @property
    def url(self):
        return f"postgresql://tagrel:{PASSWORD}@127.0.0.1:{self.port}/{self.database}"

    def start(self):
        (self.folder / "users").write_text(f'"tagrel" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n{self.database} = host={self.cluster.sockets}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"pool_mode = transaction\nserver_round_robin = 1\nauth_type = md5\nauth_file = {self.folder / 'users'}\n"
        )
        account = self.cluster.account
        os.chown(self.folder, account.pw_uid, -1)
        user = None if account == pwd.getpwuid(os.geteuid()) else account.pw_uid
        self.launch([program("pgbouncer"), self.folder / "pgbouncer.ini"], user=user)
