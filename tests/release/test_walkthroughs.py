"""The manual's commands and scripts, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tagrel_index.simulation.demo import write_demo
from tests.features.test_pretrained import joined  # noqa: F401 (the real models, or a skip)
from tests.service import colour_image, eventually, subjects

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


def block_with(page, words):
    """The page's one shell block that holds these words."""
    [block] = [block for block in blocks(page, "sh") if words in block]
    return block


def shell(service, script, folder):
    environment = {
        **os.environ,
        **service.environment,
        "HOME": str(folder),
        "TAGREL_CACHE": str(service.settings.cache),
    }
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}: {done.stderr}"
    return done.stdout


def follow(service, block, folder):
    """What the block's commands print. The service stands in for the lines that choose an environment."""
    printed = ""
    for line in block.splitlines():
        if until_stopped := re.match(r"tagrel (up|worker)\b", line):
            with service.running(until_stopped[1], *["--port", 0] * (until_stopped[1] == "up")) as process:
                eventually(lambda process=process: "Running." in process.log.read_text())
        elif not line.startswith(("export ", ". ")):
            printed += shell(service, line, folder)
    return printed


@pytest.mark.usefixtures("joined")
def test_a_folder_of_photos_with_the_real_models(new_service, tmp_path):
    write_demo(tmp_path / "drawn")
    header, *rows = (tmp_path / "drawn" / "tags.csv").read_text().splitlines()
    rows = [row for row in rows if row < "061"]
    (tmp_path / "tags.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "Pictures").mkdir()
    for number, path in enumerate(sorted((tmp_path / "drawn" / "demo").iterdir())[:60]):
        exif, keywords = Image.Exif(), [row.split(",")[1] for row in rows if row.startswith(path.name)]
        exif[ExifTags.Base.XPKeywords] = ";".join(keywords * (number % 2)).encode("utf-16-le")
        Image.open(path).save(tmp_path / "Pictures" / path.name, exif=exif)
    # The older SigLIP is half the download, and the 533 starter words would take most of a minute.
    with new_service(features="siglip+dinov2", starter_vocabulary=False) as service:
        service.sql("select tagrel.add_tag('beach')")
        guide = "".join(blocks("docs/guides/photo-library.md", "sh"))
        guide = guide.replace("152.jpg", "052.jpg").replace("moon", "beach")  # a further name would need a training
        assert "Pictures/0" in follow(service, guide, tmp_path)
        assert service.sql("select image_key, relevant from tagrel.judgments") == [("Pictures/052.jpg", False)]
        readme = block_with("README.md", "tagrel search").splitlines()
        not_yet_run = [line for line in readme if line.partition("#")[0].strip() not in guide.splitlines()]
        assert "Pictures/0" in follow(service, "\n".join(not_yet_run), tmp_path)
    assert "Pictures/0" in (tmp_path / "annotations.csv").read_text()
    assert len(list((tmp_path / "Pictures").glob("*.xmp"))) > 20


def test_an_applications_database(new_service, tmp_path):
    with new_service(template="template0") as service:
        follow(service, block_with("docs/operations.md", "tagrel db upgrade"), tmp_path)
        assert service.column("select location from tagrel.roots") == ["/srv/photos"]


def test_your_own_features(service, tmp_path):
    images = subjects()
    np.savez(tmp_path / "vectors.npz", keys=list(images), vectors=[vector for vector, _ in images.values()])
    (tmp_path / "tags.csv").write_text("image,tag\n" + "".join(f"{k},{t}\n" for k in images for t in images[k][1]))
    (tmp_path / "truth.csv").write_text("image,tag\n" + "".join(f"{key},{key.split('/')[0]}\n" for key in images))
    script = block_with("docs/guides/papers.md", "--vectors") + block_with("docs/guides/papers.md", "--baselines")
    assert "logistic regression" in follow(service, script, tmp_path)
    assert (tmp_path / "report.html").exists()


def test_the_http_examples(colour_service, tmp_path):
    for colour, tag in ("red", "cactus"), ("blue", "night"), ("green", "snow"):
        for number in range(12):
            add = "select tagrel.add_image(:key, content => :content, tags => array[:tag])"
            colour_service.sql(add, key=f"{tag}/{number}", content=colour_image(colour, number), tag=tag)
    colour_service.settle()
    (tmp_path / "photo.jpg").write_bytes(colour_image("red", 99))
    assert shutil.which("curl"), "scripts/test installs curl"
    with colour_service.running("up", "--port", 0) as server:
        address = eventually(lambda: re.search(r"Serving on (\S+)", server.log.read_text()))[1]
        script = "".join(block for block in blocks("docs/http.md", "sh") if "$api" in block)
        script = script.replace("http://127.0.0.1:8000", address)
        printed = shell(colour_service, script.replace("curl", "curl --fail-with-body --noproxy '*'"), tmp_path)
    assert '"annotations":[{"tag":"cactus"' in printed
    assert colour_service.sql("select image_key, tag from tagrel.judgments") == [("uploads/photo.jpg", "snow")]


def test_the_library():
    exec("\n".join(blocks("docs/python.md", "python")), {})


@pytest.mark.usefixtures("joined")
def test_features_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photo.jpg").write_bytes(colour_image("red"))
    exec(blocks("docs/features.md", "python")[0], names := {})
    assert names["cosines"].shape == (2,)
