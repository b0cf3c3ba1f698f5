"""The survey's part that turns the steps of hierarchical keywords into the tag hierarchy."""

import logging
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection

from tagrel_index.pipeline.steps.survey.related import reached
from tagrel_index.store.vocabulary import keyword_steps, relations
from tagrel_index.store.vocabulary.keyword_steps import Step

log = logging.getLogger(__name__)


def adopt_keyword_steps(db: Connection) -> None:
    """Imply each new step, unless that would close a cycle or its keyword has several meanings.

    An import only notes the steps, and leaves this to the survey. `imply` takes the lock on tags, and an import that
    called it would hold that lock for as long as it runs.
    """
    if not keyword_steps.any_new(db):
        return
    steps = keyword_steps.read(db)
    filed_under: defaultdict[str, set[str]] = defaultdict(set)
    for step in steps:
        filed_under[step.name] |= {step.parent_name} - {step.name}
    implied: defaultdict[str, set[str]] = defaultdict(set)
    for tag, parent in relations.implications(db):
        implied[tag].add(parent)
    above = {name: filed_under[name] | implied[name] for name in filed_under.keys() | implied.keys()}
    changed = {step.name for step in steps if step.state == "new"}
    ambiguous = {name for name in changed if not _on_one_path(filed_under[name], above)}

    for name in sorted(ambiguous):
        log.info("the keyword %r is filed under %s, so it implies none of them", name, sorted(filed_under[name]))
    for step in steps:
        if step.name in ambiguous and step.state != "passed over":
            if step.state == "implied":
                relations.imply(db, step.tag, step.parent, implied=False)
                implied[step.name].discard(step.parent_name)
            keyword_steps.set_state(db, step, "passed over")
        elif step.state == "new":
            _adopt(db, step, implied)


def _on_one_path(parents: set[str], above: Mapping[str, set[str]]) -> bool:
    """Whether one of a keyword's parents lies below all the others, as `bird` lies below `animal`.

    If not, the keyword has several meanings, as has a Paris that is filed under both `France` and `Texas`.
    """
    return len(parents) < 2 or any(parents <= {parent} | reached(above, parent) for parent in parents)


def _adopt(db: Connection, step: Step, implied: defaultdict[str, set[str]]) -> None:
    closes_cycle = step.name in {step.parent_name} | reached(implied, step.parent_name)
    # A step that an admin gave already is not marked as ours, so that it is never taken back from here.
    if closes_cycle or step.parent_name in implied[step.name]:
        keyword_steps.set_state(db, step, "passed over")
    else:
        relations.imply(db, step.tag, step.parent)
        implied[step.name].add(step.parent_name)
        keyword_steps.set_state(db, step, "implied")
