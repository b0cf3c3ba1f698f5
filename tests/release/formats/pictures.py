"""The second frozen collection of a release: simulated pictures with windows, pages, words, a thesaurus and a sheet."""

from tagrel_index.features.decoding import decode
from tests.features import drawn_files, tiny_windows
from tests.pipeline.loading import load_catalogue, load_thesaurus

QUERIES = [
    "select key, item, file_id, md5(content) from tagrel.images",
    "select image_key, state from tagrel.image_status",
    "select image_key, tag, relevant, reviewer, box, proposed_by from tagrel.judgments",
    "select image_key, tag, shown, source, probability from tagrel.image_tags",
    "select image_key, tag, rank from tagrel.annotations",
    "select image_key, tag, xmin, ymin, xmax, ymax, drawn from tagrel.tag_boxes",
    "select term_id, tag, label, broader, variants from tagrel.terms",
    "select tag, state, version, restriction from tagrel.tag_status",
    "select tagrel.catalogue_images('{Artist=Zoë}')",
    "select image_key, text from tagrel.image_texts",
    "select image_key, line from tagrel.search(words => 'harvest')",
    "select image_key from tagrel.duplicates",
    "select audit_id, state, standing, judged, pairs from tagrel.audits",
    "select audit_id, image_key, tag from tagrel.certified",
    "select image_key, deleted, tags from tagrel.changes()",
]
THESAURUS = "id,label,broader,variants\n1,plant,,\n2,berry,1,fruit\n3,leaf,1,\n4,ethnicity,,\n"
TERMS = {"red": "berry", "green": "leaf", None: ""}
SCENES, CATALOGUED = 26, 12  # of each thing
ANSWER_AUDITS = """
    insert into tagrel.judgments (image_key, tag, relevant, reviewer)
    select image_key, tag, image_key ~ case tag when 'berry' then 'red|scan' else 'green|scan' end, 'Zoë'
    from tagrel.audit_queue
"""


def small_scene(thing, seed):
    """So that the dump is small."""
    content, box = tiny_windows.scene(thing, seed)
    return drawn_files.bound([decode(content, 36)], "PNG"), box


def fill(service):
    """The service's features must be those of `tiny_windows`."""
    service.configure()
    scenes = {
        (thing, number): small_scene(thing, [number, kind])
        for kind, thing in enumerate(TERMS)
        for number in range(SCENES)
    }
    service.add_pictures({f"{thing}{number}": content for (thing, number), (content, _) in scenes.items()})
    pages = [decode(small_scene(thing, 99)[0]) for thing in ("red", "green")]
    letter, copy = drawn_files.typeset("Dear Sir", "The harvest was good"), scenes[None, 0][0]
    service.add_pictures({"scan.tif": drawn_files.bound(pages), "letter.pdf": letter, "copy": copy})
    load_thesaurus(service, THESAURUS)
    rows = [
        [f"00{thing}{number}", f"{thing}{number}", ["Zoë", "Bo"][number % 2], TERMS[thing] * (number < CATALOGUED)]
        for thing, number in scenes
    ]
    load_catalogue(service, [["id", "image", "Artist", "terms"], *rows])
    service.sql("update tagrel.catalogue_sheet set folder = '/sheets'")  # in place of a temporary one
    pointing = "insert into tagrel.judgments (image_key, tag, relevant, box) values ('red20', 'berry', true, :box)"
    service.sql(pointing, box=list(scenes["red", 20][1]))
    service.sql("select tagrel.restrict_tag('ethnicity', 'off')")
    service.settle()
    service.sql("select tagrel.start_audit(0.6, standing => true)")
    service.settle()
    while service.sql(ANSWER_AUDITS):
        service.settle()
