"""docker-compose.yml without a Docker engine: Compose checks it, and its commands run here as processes."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
import yaml

from tagrel_index.settings import Settings
from tests.servers import Redis, free_port
from tests.service import colour_image, eventually

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "one", "REDIS_PASSWORD": "two", "TAGREL_ADMIN_TOKEN": "a-long-enough-admin-token"}


def compose_config(secrets, folder=ROOT):
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]):
        pytest.skip("Docker Compose is not installed")
    return subprocess.run([*command, "config"], cwd=folder, env=os.environ | secrets, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_password_has_a_default(secret):
    assert secret in compose_config({**SECRETS, secret: ""}).stderr


def test_only_the_web_port_is_published_and_only_on_loopback(services):
    assert [name for name, service in services.items() if "ports" in service] == ["web"]
    assert all("127.0.0.1" in str(port) for port in services["web"]["ports"])
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]


def test_the_image_has_the_client_that_backs_up_its_server(services):
    [version] = re.findall(r":pg(\d+)-", services["postgres"]["image"])
    assert f" postgresql-client-{version} " in (ROOT / "Dockerfile").read_text().rpartition("FROM ")[2]


def test_every_setting_and_the_variables_for_s3_and_the_hub_come_from_the_env_file(tmp_path, monkeypatch):
    fixed = {"home", "cache", "database_url", "broker_url"}  # the image and the file decide these
    names = [f"TAGREL_{name.upper()}" for name in Settings.model_fields.keys() - fixed]
    names += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "HF_ENDPOINT"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    given = SECRETS | dict.fromkeys(names, "given") | {"PHOTOS_UID": 1026, "PHOTOS_GID": 100}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in given.items()))
    worker = yaml.safe_load(compose_config({}, tmp_path).stdout)["services"]["worker"]
    assert [name for name in names if worker["environment"].get(name) != "given"] == [], "add to docker-compose.yml"
    assert worker["user"] == "1026:100"


def test_only_the_service_that_runs_commands_may_write_beside_the_photos(services):
    def writable(volume):  # Compose 1 prints a mount as text, and Compose 2 as a map
        return not (volume.endswith(":ro") if isinstance(volume, str) else volume.get("read_only"))

    mounts = [(name, volume) for name, service in services.items() for volume in service.get("volumes", [])]
    assert [name for name, volume in mounts if "/photos" in str(volume) and writable(volume)] == ["worker"]


def test_the_services_commands_and_health_checks_work(services, new_service, tiny_features):
    port = str(free_port())

    def here(words):
        return [word.replace("0.0.0.0", "127.0.0.1").replace("8000", port).replace("$$", "$") for word in words]

    with Redis() as redis, new_service(template="template0", broker_url=redis.url) as service, ExitStack() as stack:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = services["worker"]["environment"] | service.environment | {"PATH": path}
        service.run(*services["migrate"]["command"][1:], env=environment | {"TAGREL_FEATURES": tiny_features})
        running = ("dispatcher", "worker", "web")
        for name in running:
            stack.enter_context(service.running(*here(services[name]["command"][1:]), env=environment))
        for name in running:
            form, *check = here(services[name]["healthcheck"]["test"])
            options = {"shell": form == "CMD-SHELL", "env": environment, "capture_output": True}
            eventually(lambda: subprocess.run(check, **options).returncode == 0)  # noqa: B023
        status = f"http://127.0.0.1:{port}/api/v1/status"
        assert httpx2.get(status).status_code == 401
        assert httpx2.get(status, headers={"Authorization": f"Bearer {SECRETS['TAGREL_ADMIN_TOKEN']}"}).is_success
        service.sql("select tagrel.add_image('a', content => :content)", content=colour_image("red"))
        eventually(lambda: service.value("select state from tagrel.image_status") == "done")
