"""An evaluation's result, as tables for a terminal and as one HTML page that needs no other file."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from tagrel_index.evaluation.metrics import Estimate

Cell = str | int | Estimate | None

MEASURES = {
    "map": ("mAP", "ranking all the images for a tag"),
    "map_tagged": ("mAP, tagged", "ranking the images whose owner gave the tag (the 2013 protocol)"),
    "map_untagged": ("mAP, untagged", "ranking the images whose owner did not"),
    "mf_samples": ("MF-samples", "F1 of an image's annotations"),
    "mf_concepts": ("MF-concepts", "F1 of a tag's annotations"),
    "map_samples": ("MAP-samples", "ranking the tags for an image"),
}


@dataclass
class _Table:
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]


def _table(title: str, caption: str, rows: list[dict[str, Cell]]) -> _Table:
    """Leaves out the columns that are undefined throughout, such as those of the 2013 protocol without owner tags."""
    header = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return _Table(title, caption, header, [[row[name] for name in header] for row in rows])


def _measures(row: dict[str, Any]) -> dict[str, Cell]:
    return {label: row[name] for name, (label, _) in MEASURES.items() if name in row}


def _overall(result: dict[str, Any]) -> list[tuple[str, Estimate, str]]:
    return [
        (label, Estimate(value=result[name], low=interval[0], high=interval[1]), meaning)
        for name, (label, meaning) in MEASURES.items()
        if (interval := result["intervals"][name])
    ]


def _details(result: dict[str, Any]) -> list[_Table]:
    names = {"ap": "AP", "ap_tagged": "AP, tagged", "ap_untagged": "AP, untagged", "f1": "F1"}
    rows = [
        {"tag": row["tag"], "true": row["true"]} | {label: row[name] for name, label in names.items()}
        for row in sorted(result["tags"], key=lambda row: -row["ap"]["value"] if row["ap"] else 1)
    ]
    found = [_table("By tag", "The live models, best first, with the number of images that truly show each tag.", rows)]
    if "baselines" in result:
        rows = [{"method": row["method"]} | _measures(row) for row in result["baselines"]]
        caption = "The same evidence and features for all. Methods that read only the tags rank only tagged images."
        found.append(_table("Baselines", caption, rows))
    if "ablation" in result:
        rows = [
            {"kernel": row["kernel"]}
            | {kind: "relevant" if row[f"relevant_{kind}"] else "random" for kind in ("positives", "negatives")}
            | _measures(row)
            for row in result["ablation"]
        ]
        caption = "Table 2 of Li and Snoek (2013), with models trained afresh on this collection."
        found.append(_table("Relevant and random examples", caption, rows))
    if "runs" in result:
        rows = [
            {name: row[name] for name in ("run", "fusion", "selector")}
            | {"tags": f"{row['tags_per_image']:.1f}"}
            | _measures(row)
            for row in result["runs"]
        ]
        caption = "The eight runs of Li et al. (2014), with the mean number of tags that an image gets."
        found.append(_table("Fusion and tag selection", caption, rows))
    return found


def _text(cell: Cell) -> str:
    if isinstance(cell, dict):
        return f"{cell['value']:.3f} ({cell['low']:.2f} to {cell['high']:.2f})"
    return "" if cell is None else str(cell)


def tables(result: dict[str, Any]) -> list[tuple[str, list[str], list[list[str]]]]:
    """(title, header, rows) for each table of `evaluate`'s result. A figure comes with its 95% interval."""
    title = f"Live models on {result['images']:,} images and {len(result['tags']):,} tags"
    overall = _Table(title, "", ["measure", "value (95% interval)", "of"], [list(row) for row in _overall(result)])
    return [
        (table.title, table.header, [[_text(cell) for cell in row] for row in table.rows])
        for table in [overall, *_details(result)]
    ]


def html_report(result: dict[str, Any]) -> str:
    """The page for `evaluate`'s result."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((files(__package__) / "report.html").read_text(encoding="utf-8"))
    return template.render(result=result, overall=_overall(result), tables=_details(result))
