"""The package as users get it: an sdist, the wheel built from that, and an environment that has only the wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.service import Service, colour_folder, served_at

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "tagrel_index", ROOT / "workers" / "tagrel_workers", ROOT / "migrations" / "tagrel_migrations"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source], check=True)
    [built] = folder.glob("*.whl")
    return built


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(wheel):
    expected = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_installed_wheel_does_the_main_job_and_serves_its_pages(wheel, tmp_path, tiny_features, monkeypatch):
    environment = tmp_path / "environment"
    python = environment / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True)
    # It borrows the dependencies. A folder that is named this way has its own .pth files, and so the checkout, ignored.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    where = subprocess.check_output([python, "-c", "import tagrel_workers as w; print(w.__file__)"])
    assert Path(os.fsdecode(where)).is_relative_to(environment)

    tags = colour_folder(tmp_path / "photos")
    with Service(tmp_path / "home", features=tiny_features) as service:
        service.command = [environment / "bin" / "tagrel"]
        service.run("index", "photos", "--tags", tags)
        assert service.annotations("photos/red14.png") == ["red"]
        with service.running("serve", "--port", 0) as server:
            address, token = served_at(server)
            page = Request(f"{address}/?tag=red", headers={"Authorization": f"Bearer {token}"})
            assert "photos/red14.png" in urlopen(page).read().decode()
            assert urlopen(f"{address}/static/app.css").headers.get_content_type() == "text/css"
