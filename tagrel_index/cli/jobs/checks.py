"""The checks of `tagrel doctor`. Each returns a remark, or raises the error that a command would meet."""

import shutil
from collections.abc import Callable
from importlib.util import find_spec

from tagrel_index.cli.session import database, settings, workbench
from tagrel_index.errors import SetupError, TagrelError
from tagrel_index.evidence.wordnet import load_wordnet
from tagrel_index.features.sessions import device
from tagrel_index.logs import without_secrets
from tagrel_index.pipeline.locations import local_path
from tagrel_index.store.attach import attachments
from tagrel_index.store.database import schema
from tagrel_index.store.database.connection import DATABASE_ERRORS, explain, value
from tagrel_index.store.inputs import feature_sets, roots
from tagrel_index.store.jobs import status
from tagrel_index.store.models import releases
from tagrel_workers.app import check_broker

EXTRAS = {"sift": "cv2", "s3": "s3fs", "video": "av"}


class Advice(Exception):
    """Something that is worth knowing, though tagrel works."""


def _database() -> str:
    with database().connect() as db:
        if sign := schema.sign_of_damage(db):
            raise SetupError(schema.half_restored(sign))
        kind = "shared" if settings().database_url else f"private, in {settings().home}"
        return (
            f"PostgreSQL {value(db, 'show server_version').split()[0]} ({kind}), schema {schema.installed_revision(db)}"
        )


def _broker() -> str:
    check_broker(settings())
    return "reachable" if settings().broker_url else "the database"


def _features() -> str:
    with database().connect() as db:
        sets = feature_sets.all_sets(db)
    if sets and (features := workbench().features(sets[-1])):
        features.prepare()
    return ", ".join(f"{stored.name} ({stored.state})" for stored in sets) or "chosen with the first image"


def _models() -> str:
    bench = workbench()
    with database().connect() as db:
        live = {entry.model_id for entry in releases.entries(db) if entry.state != "replaced"}
        if damaged := sum(bench.scorers.read(db, model_id) is None for model_id in live):
            raise SetupError(f"{damaged} of {len(live)} are damaged. Run `tagrel wait` to train them again.")
    return f"{len(live):,} pass their checksums"


def _workers() -> str:
    with database().connect() as db:
        now = status.read(db, settings())
    for blocker in sorted(now.blockers, key=lambda blocker: blocker.reason != "setup"):
        raise (SetupError if blocker.reason == "setup" else Advice)(blocker.cause)
    if not now.workers and any(kind.oldest for kind in now.jobs):
        raise Advice("jobs are queued and no worker runs. Run `tagrel wait` or `tagrel up`.")
    if now.failures:
        raise Advice(f"{now.failures:,} failures. `tagrel failures` lists them.")
    return f"{len(now.workers)} live"


def _roots() -> str:
    with database().connect() as db:
        places = [root.location for root in roots.listed(db)]
    if absent := [place for place in places if (path := local_path(place)) and not path.exists()]:
        raise Advice(f"not on this machine: {', '.join(absent[:3])}")
    return f"{len(places):,} allowed"


def _attachments() -> str:
    with database().connect() as db:
        if problems := [table.problem for table in attachments.listed(db) if table.problem]:
            raise Advice("; ".join(problems))
    return "every attached table is followed"


def _device() -> str:
    if problem := device().problem:
        raise Advice(problem)
    return f"GPU, through {device().provider}, in float32 and in batches" if device().is_gpu else "CPU, in int8"


def _wordnet() -> str:
    if load_wordnet() is None:
        raise Advice("missing; tags are related by co-occurrence alone. Install wordnet-base and wordnet-sense-index.")
    return "installed"


def _disk() -> str:
    home = settings().home
    free = shutil.disk_usage(next(place for place in (home, *home.parents) if place.exists())).free / 1e9
    if free < 2:
        raise Advice(f"only {free:.1f} GB are free in {home}")
    return f"{free:.0f} GB free"


def _extras() -> str:
    return ", ".join(f"{extra}: {'yes' if find_spec(module) else 'no'}" for extra, module in EXTRAS.items())


def run_checks() -> list[tuple[str, str, str]]:
    """(check, ok or advice or failed, detail) rows."""
    results = [_run(_database)]
    if results[0][1] == "ok":
        results += map(_run, (_features, _models, _workers, _roots, _attachments))
    return results + [_run(check) for check in (_broker, _device, _wordnet, _disk, _extras)]


def _run(check: Callable[[], str]) -> tuple[str, str, str]:
    name = check.__name__.lstrip("_")
    try:
        return name, "ok", check()
    except Advice as advice:
        return name, "advice", str(advice)
    except TagrelError as error:
        return name, "failed", str(error)
    except DATABASE_ERRORS as error:
        return name, "failed", without_secrets(explain(error), settings())
