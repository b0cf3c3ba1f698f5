import pytest

from tests.features.tiny_model import write_tiny_model
from tests.workers.life import Life


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 10), *(pytest.param(seed, 50, marks=pytest.mark.slow) for seed in range(1, 6))]
)
def test_nothing_is_lost_whatever_happens(new_service, tiny_features, tmp_path, seed, rounds):
    finer = f"onnx:{write_tiny_model(tmp_path / 'finer.onnx', shape=(1, 3, 64, 64))}"
    with new_service() as service:
        service.configure(features=tiny_features)
        Life(service, [tiny_features, finer], seed).run(rounds)
