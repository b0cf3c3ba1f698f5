"""A long first import learns from its first images, and from all of them in the end."""

import numpy as np

from tests.service import subject_vector


def test_the_first_tags_come_within_the_first_thousand_images(service):
    rng, names = np.random.default_rng(0), ["dog", "cat", "boat"]
    subjects = [names[number % 3] for number in range(1200)]
    service.add_vectors(
        {f"{name}/{n}": (subject_vector(name, rng), [name] * (n % 2)) for n, name in enumerate(subjects)}
    )
    service.sql("update tagrel.jobs set urgent = false")  # as if they had come in one statement
    service.sql("update tagrel.job_kinds set batch = 128 where kind = 'describe'")
    service.until("exists (select from tagrel.selections)")
    assert service.value("select count(*) from tagrel.vectors") < 1000
    assert service.annotations("dog/0") == ["dog"]
    service.settle()
    assert service.versions() == dict.fromkeys(names, 2)
    assert service.annotations("dog/1194") == ["dog"]
