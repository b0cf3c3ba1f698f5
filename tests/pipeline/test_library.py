"""A photo library over the years: photos move, disks go offline, and people correct tags in their own editor."""

import re
import shutil

import pytest
from PIL import ExifTags, Image, PngImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.pipeline.exporting.sidecars import SidecarExport
from tagrel_index.pipeline.importing.folder import FolderOptions, import_folder
from tagrel_index.store.inputs import sidecar_rejections
from tests.formats.samples import iptc, raw_file, xmp
from tests.service import colour_image


class Library:
    """Twelve pictures: red0 to red5 at the top, and blue0 to blue5 in nas/2019."""

    def __init__(self, service, folder):
        self.service, self.folder = service, folder
        for number in range(6):
            self.add(f"red{number}.png", "red", number)
            self.add(f"nas/2019/blue{number}.png", "blue", number)
        self.index()

    def __truediv__(self, name):
        return self.folder / name

    def add(self, name, colour, seed):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_bytes(colour_image(colour, seed))

    def index(self, **options):
        with self.service.engine.begin() as db:
            self.report = import_folder(db, self.folder, FolderOptions(**options))
        self.service.settle()
        return +self.report.counts

    def export(self, remove=False):
        with self.service.engine.connect() as db:
            run = SidecarExport(db, on_error=lambda error: pytest.fail(str(error)))
            return run.remove() if remove else run.write("annotations")

    def judge(self, *names, tag="mine", relevant=True):
        for name in names:
            insert = "insert into tagrel.judgments (image_key, tag, relevant) values ('photos/' || :name, :tag, :yes)"
            self.service.sql(insert, name=name, tag=tag, yes=relevant)

    def judged(self):
        return self.service.column("select substr(image_key, 8) from tagrel.judgments order by id")

    def verdicts(self):
        return self.service.column("select relevant from tagrel.judgments order by id")


@pytest.fixture
def library(colour_service, tmp_path):
    return Library(colour_service, tmp_path / "photos")


def edited(source, target, orientation=1, padding=0):
    """Move a picture, and change all of it but its pixels."""
    chunks, exif = PngImagePlugin.PngInfo(), Image.Exif()
    chunks.add_itxt("XML:com.adobe.xmp", xmp(["autumn"]).decode() + " " * padding)
    exif[ExifTags.Base.Orientation] = orientation
    Image.open(source).save(target, pnginfo=chunks, exif=exif)
    source.unlink()


def test_a_photo_that_was_moved_and_edited_is_the_same_photo(library):
    library.judge("red0.png", "red1.png", "red2.png", "red3.png")
    edited(library / "red0.png", library / "nas/red0.png", padding=1 << 20)
    edited(library / "red1.png", library / "nas/renamed.png")
    edited(library / "red2.png", library / "nas/turned.png", orientation=6)
    (library / "red3.png").unlink()
    library.add("nas/red3.png", "red", 99)  # another photo of the same name
    assert library.index() == {"moved": 3, "new": 1, "missing": 1, "unchanged": 8}
    assert library.judged() == ["nas/red0.png", "nas/renamed.png", "nas/turned.png", "red3.png"]
    assert library.service.column("select tag from tagrel.user_tags") == ["autumn"] * 3


def test_a_photo_that_was_copied_and_later_deleted_leaves_its_judgments_to_the_copy(library):
    library.judge("red0.png")
    shutil.copy(library / "red0.png", library / "nas/copy.png")
    library.index()
    (library / "red0.png").unlink()
    assert library.index(prune=True)["removed"] == 1
    assert library.judged() == ["nas/copy.png"]
    assert "mine" in library.service.annotations("photos/nas/copy.png")


def test_a_photo_passes_between_its_raw_file_and_its_jpeg(library):
    raw_file(library / "shot.DNG", xmp(["of the raw"]))
    library.index()
    assert library.service.sql("table tagrel.failures") == []
    library.judge("shot.DNG")
    Image.new("RGB", (8, 8)).save(library / "shot.jpg")
    assert (library.index(prune=True), library.judged()) == ({"moved": 1, "unchanged": 12}, ["shot.jpg"])
    assert library.service.column("select tag from tagrel.user_tags") == ["of the raw"]
    (library / "shot.jpg").unlink()
    assert (library.index(prune=True), library.judged()) == ({"moved": 1, "unchanged": 12}, ["shot.DNG"])


def test_pruning_keeps_what_is_offline_even_when_told_yes(library, tmp_path):
    nas = library / "nas"
    disk = nas.rename(tmp_path / "disk")
    (library / "red0.png").unlink()
    nas.mkdir()
    (nas / "NOT MOUNTED").touch()
    assert library.index(prune=True, yes=True) == {"offline": 6, "removed": 1, "unchanged": 5}
    shutil.rmtree(nas)
    for target in (tmp_path / "nowhere", nas):  # a link to a disk that is away, and one that cannot be followed
        nas.symlink_to(target)
        assert library.index(prune=True, yes=True) == {"offline": 6, "unchanged": 5}
        assert library.report.offline == ["photos/nas"]
        nas.unlink()
    disk.rename(nas)
    assert library.index(prune=True) == {"unchanged": 11}
    shutil.rmtree(nas)
    assert library.index(prune=True) == {"removed": 6, "unchanged": 5}


@pytest.mark.parametrize("loss", ["many photos", "a folder", "a marked folder"])
def test_judgments_are_not_deleted_in_bulk_without_a_yes(library, loss):
    judged = [f"red{number}.png" for number in range(5)] if loss == "many photos" else ["nas/2019/blue0.png"]
    library.judge(*judged)
    if loss == "many photos":
        for name in judged:
            (library / name).unlink()
    elif loss == "a folder":
        shutil.rmtree(library / "nas")
    else:
        (library / "nas/.nomedia").touch()
    assert "removed" not in library.index(prune=True)
    assert (library.report.doubtful.judgments, library.judged()) == (len(judged), judged)
    assert "removed" in library.index(prune=True, yes=True)
    assert library.judged() == []


def test_a_few_judged_photos_go_unasked(library):
    library.judge("red0.png", "red0.png", "red1.png")
    (library / "red0.png").unlink()
    assert (library.index(prune=True)["removed"], library.judged()) == (1, ["red1.png"])


def test_an_owner_tag_that_was_deleted_here_does_not_come_back_from_the_file(library):
    for keywords in (["wrong", "right"], ["wrong", "right", "added"]):
        (library / "red0.xmp").write_bytes(xmp(keywords))
        library.index()
        tags = library.service.column("select tag from tagrel.user_tags order by position")
        library.service.sql("delete from tagrel.user_tags where tag = 'wrong'")
    assert tags == ["right", "added"]


def test_a_machine_tag_removed_in_an_editor_is_one_no_that_tagrel_can_overrule(library):
    sidecar = library / "red0.png.xmp"

    def remove_in_editor():
        sidecar.write_text(sidecar.read_text().replace("<rdf:li>tagrel|mine</rdf:li>", ""))

    library.judge("red0.png")
    assert library.export() == {"changed": 1, "unchanged": 11}
    assert library.index() == {"unchanged": 12}
    written = sidecar.read_text()
    remove_in_editor()
    library.index()
    assert (library.report.removals.stored, library.verdicts()) == (1, [True, False])

    sidecar.write_text(written)  # the editor's undo
    library.export()
    assert (library.verdicts(), sidecar.read_text()) == ([True], written)

    remove_in_editor()
    for step in (library.export, library.index, library.export):
        step()
        assert (library.verdicts(), "tagrel|mine" in sidecar.read_text()) == ([True, False], False)

    library.judge("red0.png")
    sidecar.touch()
    library.index()
    library.export()
    assert (library.verdicts()[-1], "tagrel|mine" in sidecar.read_text()) == (True, True)

    remove_in_editor()
    library.export(remove=True)
    library.index()
    assert (library.verdicts()[-1], sidecar.exists()) == (False, False)


def save_older_list(library, *names):
    """An editor that has not read the sidecars saves its own, empty list into them."""
    for name in names:
        sidecar = library / f"{name}.xmp"
        sidecar.write_text(re.sub(r"<(dc:subject|lr:\w+)\b.*?</\1>", "", sidecar.read_text(), flags=re.S))


def answer_removals(library, answer):
    with library.service.engine.begin() as db:
        return answer(db)


REDS = [f"red{number}.png" for number in range(6)]


@pytest.mark.parametrize("first", ["index", "export", "removing export"])
def test_a_mass_removal_waits_and_then_counts_if_it_is_accepted(library, first):
    library.judge(*REDS)
    library.export()
    save_older_list(library, *REDS)
    library.index() if first == "index" else library.export(remove=first != "export")
    for step in (library.index, library.export, library.index):
        step()
    assert (library.report.removals, library.verdicts()) == ((0, 6), [True] * 6)
    assert "tagrel|mine" not in (library / "red0.png.xmp").read_text()
    library.judge("red5.png")  # this is a later word than the removal
    assert answer_removals(library, sidecar_rejections.accept) == 6
    assert library.verdicts() == [True] * 7 + [False] * 5


def test_a_dismissed_mass_removal_is_written_again(library):
    library.judge(*REDS)
    library.export()
    save_older_list(library, *REDS[:3])
    library.index(settle_seconds=1e-9)  # a watched folder sees the editor's work in parts
    save_older_list(library, *REDS[3:])
    for _ in range(2):
        library.index(settle_seconds=1e-9)
    assert answer_removals(library, sidecar_rejections.dismiss) == 6
    library.index()
    library.export()
    library.index()
    assert (library.report.removals, library.verdicts()) == ((0, 0), [True] * 6)
    assert all("tagrel|mine" in (library / f"{name}.xmp").read_text() for name in REDS)


def test_one_photo_that_loses_all_of_several_machine_tags_waits_too(library):
    for tag in ("one", "two", "three"):
        library.judge("red0.png", tag=tag)
    library.export()
    save_older_list(library, "red0.png")
    library.index()
    assert (library.report.removals, library.verdicts()) == ((0, 3), [True] * 3)


def test_a_folder_keeps_its_choices_until_a_flag_changes_them(library, tmp_path):
    def keys_and_tags():
        sql = "select substr(key, 8), tag from tagrel.images left join tagrel.user_tags on image_key = key"
        return {tuple(row) for row in library.service.sql(sql) if "new" in row[0]}

    for place in ("private", "drafts", "trip"):
        library.add(f"{place}/new.png", "green", 0)
    library.index(exclude=(str(library / "private"),), folder_tags=True)
    library.index(exclude=("drafts",), prune=True)
    library.folder = library.folder.rename(tmp_path / "elsewhere")
    library.index(name="photos", relocate=True)
    assert keys_and_tags() == {("trip/new.png", "trip")}
    library.index(include=("drafts",), folder_tags=False)
    library.index()
    assert keys_and_tags() == {("trip/new.png", None), ("drafts/new.png", None)}


def test_sidecars_reach_linked_folders_and_spare_photo_libraries(library, tmp_path):
    (library / "nas").rename(tmp_path / "disk")
    (library / "nas").symlink_to(tmp_path / "disk")
    library.add("My.photoslibrary/originals/a.png", "green", 0)
    library.index()
    library.judge("nas/2019/blue0.png", "My.photoslibrary/originals/a.png")
    assert library.export() == {"changed": 1, "unchanged": 11, "inside a photo library": 1}
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.xmp")] == ["disk/2019/blue0.png.xmp"]


def test_a_folders_encoding_is_remembered_for_later_imports_and_exports(library):
    Image.new("RGB", (8, 8)).save(library / "old.jpg", extra=iptc("łąka".encode("cp1250")))
    library.index(encoding="cp1250")
    with pytest.raises(InputError, match="no such encoding"):
        library.index(encoding="nonsense")
    assert library.index() == {"unchanged": 13}
    library.judge("old.jpg")
    library.export()
    assert re.findall("<rdf:li>(.*?)<", (library / "old.jpg.xmp").read_text(encoding="utf-8"))[:2] == ["łąka", "mine"]


def test_a_photos_title_is_a_caption_that_follows_the_file(library):
    def titled(title):
        (library / "red0.png.xmp").write_bytes(xmp(more=f"<dc:title>{title}</dc:title>"))
        library.index()
        return library.service.column("select text from tagrel.captions order by 1")

    library.service.sql("insert into tagrel.captions values ('photos/red0.png', 'from the shop')")
    assert titled("A poppy") == ["A poppy", "from the shop"]
    assert titled("Two poppies") == ["Two poppies", "from the shop"]
