"""docker-compose.yml without a Docker engine: Compose checks it, and its commands run here as processes."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.servers import Redis, free_port
from tests.service import colour_image, eventually

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "one", "REDIS_PASSWORD": "two", "TAGREL_ADMIN_TOKEN": "a-long-enough-admin-token"}


def compose_config(secrets):
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]):
        pytest.skip("Docker Compose is not installed")
    return subprocess.run([*command, "config"], cwd=ROOT, env=os.environ | secrets, capture_output=True, text=True)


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
