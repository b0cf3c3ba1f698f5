"""The rules of 30_answers.sql once more, in plain Python, and a comparison of every front with them.

The model is given what people said and what workers stored. It goes pair by pair, with no thought for speed.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import pytest


class Stored(NamedTuple):
    probability: float
    likely: bool
    doubted: bool


class Answer(NamedTuple):
    shown: bool
    probability: float | None
    source: str
    written: bool
    doubted: bool
    found: bool


def same(given, expected, after=""):
    """In any order, and with no row twice."""
    given, expected = Counter(map(repr, given)), Counter(map(repr, expected))
    assert given == expected, f"{after} given {list(given - expected)[:5]}, expected {list(expected - given)[:5]}"


class Rules:
    def __init__(self, service):
        status = service.sql("select tag, state, field, implies from tagrel.tag_status")
        self.blocked = {tag for tag, state, *_ in status if state == "blocked"}
        self.visual = {tag for tag, state, *_ in status if state in ("ready", "name_only")}
        self.field = {tag: field for tag, _, field, _ in status if field}
        self.ancestors = {tag: set(implies) for tag, *_, implies in status}
        self.terms = set(service.column("select tag from tagrel.tag_status where term_id is not null"))
        self.restricted = set(service.column("select tag from tagrel.tag_status where restriction is not null"))
        self.declared = set(service.column("select field from tagrel.relations where declared"))
        self.items = dict(service.sql("select key, item from tagrel._images"))
        self.files = dict(
            service.sql("select p.key, f.key from tagrel._images p join tagrel.images f on f.id = p.file_id")
        )
        self.described = set(service.column("select key from tagrel.images join tagrel.vectors on image_id = id"))
        self.written, self.judgments, self.chosen = defaultdict(set), defaultdict(dict), defaultdict(list)
        self.stored = defaultdict(dict)
        for key, tag in service.sql("select image_key, tagrel.spelling(tag) from tagrel.user_tags"):
            self.written[key].add(tag)
        for key, tag, *said in service.sql(
            "select image_key, tagrel.spelling(tag), id, relevant from tagrel.judgments order by id"
        ):
            self.judgments[key][tag] = said
        for key, tag, *stored in service.sql(
            """
            select key, tag, probability, likely, doubted
            from tagrel.scores join tagrel._active_models using (entry_id) join tagrel.images on id = image_id
            """
        ):
            self.stored[key][tag] = Stored(*stored)
        for key, tag in service.sql(
            """
            select key, spelling from tagrel.selections cross join unnest(tag_ids) with ordinality chosen (tag_id, rank)
            join tagrel.images i on i.id = image_id join tagrel.tags t on t.id = tag_id order by rank
            """
        ):
            self.chosen[key].append(tag)
        self.answers = {(key, tag): self.answer(key, tag) for key in self.items for tag in self.listed(key)}

    def above(self, tag):
        return {tag} | self.ancestors.get(tag, set())

    def excludes(self, given, tag, fields=None):
        """Whether a tag implies another value of a field than those that the given tags imply."""
        values = {value for one in given for value in self.above(one) if value in self.field}
        taken = {self.field[value] for value in values if fields is None or self.field[value] in fields}
        return any(self.field.get(value) in taken for value in self.above(tag) - values)

    def whole(self, key):
        return self.files.get(key, key)

    def standing(self, key):
        """A part takes its file's noes, and a file its parts' yeses."""
        relatives = [(part, True) for part, file in self.files.items() if file == key]
        relatives += [(self.files[key], False)] if key in self.files else []
        latest = dict(self.judgments[key])
        for relative, taken in relatives:
            for tag, said in self.uncontradicted(self.judgments[relative]).items():
                if said[1] == taken and said[0] > latest.get(tag, [0])[0]:
                    latest[tag] = said
        return self.uncontradicted(latest)

    def uncontradicted(self, latest):
        """{tag: (id, relevant)} of the judgments that no later one contradicts."""

        def contradicts(later, is_yes, tag, was_yes):
            if is_yes and was_yes:
                return self.excludes([later], tag, self.declared)
            return is_yes != was_yes and (tag in self.above(later) if is_yes else later in self.above(tag))

        return {
            tag: (number, relevant)
            for tag, (number, relevant) in latest.items()
            if not any(n > number and contradicts(other, yes, tag, relevant) for other, (n, yes) in latest.items())
        }

    def said(self, key, tag):
        """(id, relevant) of the last judgment that speaks of the pair, or None."""
        speaking = [
            (number, relevant)
            for judged, (number, relevant) in self.standing(key).items()
            if (tag in self.above(judged) if relevant else judged in self.above(tag))
        ]
        return max(speaking, default=None)

    def accepted(self, key):
        return [tag for tag, (_, relevant) in self.standing(key).items() if relevant]

    def rival(self, key, tag):
        others = [
            other for other in self.stored[key] if other != tag and self.field.get(other, 0) == self.field.get(tag)
        ]
        return min(others, key=lambda other: (-self.stored[key][other].probability, other.casefold()), default=None)

    def is_doubted(self, key, tag):
        if not (tag in self.written[key] and tag in self.stored[key] and self.stored[key][tag].doubted):
            return False
        wrote_two = any(self.field.get(other, 0) == self.field.get(tag) for other in self.written[key] - {tag})
        rival = self.rival(key, tag)
        return not wrote_two and not (rival and (self.said(key, rival) or (0, True))[1] is False)

    def upheld(self, key):
        def stands(tag):
            if said := self.said(key, tag):
                return said[1]
            return not self.excludes(self.accepted(key), tag, self.declared)

        own = [tag for tag in self.written[key] if not self.is_doubted(key, tag) and stands(tag)]
        return set().union(*map(self.above, own))

    def listed(self, key):
        judged = {tag for tag in {*self.ancestors, *self.standing(key)} if self.said(key, tag)}
        return ({*self.stored[key]} | self.written[key] | self.upheld(key) | judged) - self.blocked

    def answer(self, key, tag):
        written, stored, upheld = tag in self.written[key], self.stored[key].get(tag), self.upheld(key)
        if said := self.said(key, tag):
            return Answer(said[1], float(said[1]), "reviewer", written, False, said[1])
        if tag in upheld:
            return Answer(
                True, stored and (0.5 if stored.doubted else stored.probability), "owner", written, False, True
            )
        if self.excludes(self.accepted(key), tag):
            return Answer(False, 0.0, "reviewer", written, False, False)
        if self.is_doubted(key, tag):
            rival = self.rival(key, tag)
            replaced = rival and self.stored[key][rival].likely and self.field[tag] not in {"subject"} - self.declared
            return Answer(False, stored.probability, "model", True, True, not replaced)
        shown = stored.likely and not self.excludes(upheld, tag)
        return Answer(shown, stored.probability, "model", written, False, shown)

    def where(self, condition):
        return {pair for pair, answer in self.answers.items() if condition(answer)}

    def may_be_given(self, key, tag):
        """Whether a pair is shown, and is no model's guess at a restricted tag."""
        answer = self.answers.get((key, tag))
        return bool(answer and answer.shown and (answer.source != "model" or tag not in self.restricted))

    def is_held_back(self, key, tag):
        narrower = [other for other, above in self.ancestors.items() if tag in above and tag in self.terms]
        held = tag in self.restricted or any(self.may_be_given(key, other) for other in narrower)
        return held and tag not in self.accepted(key)

    def annotations(self):
        return {
            (key, tag)
            for (key, tag), answer in self.answers.items()
            if answer.shown
            and not self.is_held_back(key, tag)
            and (
                answer.source == "reviewer"
                or tag in self.chosen[key]
                or (answer.source == "owner" and tag in self.field and tag in self.visual and tag in self.stored[key])
            )
        }

    def field_values(self):
        shown = {(key, tag) for key, tag in self.answers if tag in self.field and self.may_be_given(key, tag)}
        judged = {(key, self.field[tag]) for key, tag in shown if self.answers[key, tag].source == "reviewer"}
        return {
            (key, tag)
            for key, tag in shown
            if self.answers[key, tag].source == "reviewer" or (key, self.field[tag]) not in judged
        }

    def item_values(self):
        best = {}
        for item in set(self.items.values()) - {None}:
            photos = [key for key in self.items if self.items[key] == item]
            pictures = self.described.intersection(photos)
            photos = {*photos, *map(self.whole, photos)}
            for tag in sorted(self.field, reverse=True):
                own = [self.answers[key, tag] for key in photos if (key, tag) in self.answers]
                number, relevant = max(filter(None, (self.said(key, tag) for key in photos)), default=(0, None))
                owners = sum(answer.source == "owner" for answer in own)
                chances = [self.answers[key, tag].probability or 0 for key in pictures if (key, tag) in self.answers]
                mean = sum(chances) / max(len(pictures), 1)
                likely = owners or (mean >= 0.4 and any(answer.shown for answer in own) and tag not in self.restricted)
                if own and (likely if relevant is None else relevant):
                    claim = number, owners, mean
                    if claim >= best.get((item, self.field[tag]), (claim,))[0]:
                        best[item, self.field[tag]] = claim, tag
        return {(item, tag) for (item, _), (_, tag) in best.items()}

    def check_views(self, service):
        """These hold at every moment at which no worker is running."""

        def pairs(view, subject="image_key"):
            return service.sql(f"select {subject}, tag from tagrel.{view}")

        given = service.sql(
            "select image_key, tag, shown, probability, source, user_tagged, doubted from tagrel.image_tags"
        )
        same(given, [(*pair, *answer[:5]) for pair, answer in self.answers.items()])
        relevance = service.sql("select image_key, tag, probability from tagrel.relevance")
        same(relevance, [(*pair, own.probability) for pair, own in self.answers.items() if own.probability is not None])
        same(pairs("annotations"), self.annotations())
        self.check_shortcuts(service)
        same(pairs("suspect_tags"), self.where(lambda answer: answer.written and not answer.shown))
        same(pairs("field_values"), self.field_values())
        same(pairs("item_values", "item"), self.item_values())
        assert set(pairs("certified")) <= self.where(lambda answer: answer.shown)
        facets = service.sql("select tag, images from tagrel.facets(array(select key from tagrel.images))")
        found = {(self.whole(key), tag) for key, tag in self.where(lambda answer: answer.found)}
        assert dict(facets) == Counter(tag for _, tag in found)

    def check_shortcuts(self, service):
        """Two functions work out a part of the annotations by themselves. Returns the keys that the feed's one took."""
        plain = dict(service.sql("select * from tagrel._plain_annotations(array(select key from tagrel.images))"))
        same([(key, tag) for key in plain for tag in plain[key]], [p for p in self.annotations() if p[0] in plain])
        held_back = service.sql(
            """
            select image_key, tag from tagrel._answers
            where shown and (is_term or not is_proposed) and tagrel._is_held_back(image_id, tag_id)
            """
        )
        same(held_back, [pair for pair in self.where(lambda answer: answer.shown) if self.is_held_back(*pair)])
        return set(plain)

    def check_search(self, service):
        def search(arguments, tag):
            return service.sql(f"select * from tagrel.search({arguments}, max_rows => null)", tags=[tag])

        for tag in {tag for _, tag in self.answers}:
            own = {key: answer for (key, other), answer in self.answers.items() if other == tag}
            rows, found = search(":tags", tag), {key for key in own if own[key].found}
            wholes = set(map(self.whole, found))
            same([self.whole(row[1]) for row in rows], wholes)
            for _, key, _, probability, written, doubted, *_ in rows:
                # A file is given at one of its parts that is found, if any is, and with the figures of either.
                assert key in found or not any(self.files.get(part) == self.whole(key) for part in found), (key, tag)
                assert (pytest.approx(probability, abs=1e-6), written, doubted) in [
                    (own[one].probability, *own[one][3:5]) for one in found & {key, self.whole(key)}
                ], (key, tag)
            assert {row[1] for row in search("none_of => :tags", tag)} == set(map(self.whole, self.items)) - wholes, tag
            assert {self.whole(row[1]) for row in search(":tags, owners_only => true", tag)} == {
                self.whole(key)
                for key, answer in own.items()
                if answer.source == "owner" or (answer.written and answer.shown)
            }, tag
            assert {self.whole(row[1]) for row in search(":tags, min_probability => 0.45", tag)} == {
                self.whole(key) for key, answer in own.items() if (answer.probability or 0) >= 0.45
            }, tag

    def check_feed(self, service):
        """This holds once the workers are done."""
        fed = service.sql("select image_key, tags, fields from tagrel.changes(max_rows => null) where not deleted")
        assert {(key, tag) for key, tags, _ in fed for tag in tags} == self.annotations()
        values = self.field_values()
        assert {(key, tag) for key, _, fields in fed for tag in fields.values()} <= values
        assert {(key, field) for key, _, fields in fed for field in fields} == {(k, self.field[t]) for k, t in values}
