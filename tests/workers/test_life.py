import pytest

from tests.features import tiny_windows
from tests.features.tiny_model import write_tiny_model
from tests.workers.life import Life
from tests.workers.steps import STEPS, Steps


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 10), *(pytest.param(seed, 50, marks=pytest.mark.slow) for seed in range(1, 6))]
)
def test_nothing_is_lost_whatever_happens(new_service, tiny_features, tmp_path, seed, rounds):
    finer = f"onnx:{write_tiny_model(tmp_path / 'finer.onnx', shape=(1, 3, 64, 64))}"
    with new_service() as service:
        service.configure(features=tiny_features)
        Life(service, [tiny_features, finer], seed).run(rounds)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_every_front_follows_the_rules_and_undoing_undoes(colour_service, seed):
    Steps(colour_service, None, seed).run(len(STEPS))


@pytest.mark.slow
def test_so_does_a_collection_with_windows(new_service, monkeypatch):
    with new_service(features=tiny_windows.install(monkeypatch)) as service:
        service.configure()
        Steps(service, None, 0).run(len(STEPS))
