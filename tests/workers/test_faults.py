from contextlib import nullcontext

import pytest

from tests.servers import RabbitMQ, Redis
from tests.service import Service
from tests.workers.faults import FaultRun

BROKERS = {"database": nullcontext, "redis": Redis, "rabbitmq": RabbitMQ}


def survive(broker_name, home, features, uploads, faults=None):
    with BROKERS[broker_name]() as broker:
        settings = {"broker_url": broker.url} if broker else {}
        with Service(home, features=features, **settings) as service:
            return FaultRun(service, broker, seed=1).run(uploads, faults)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_each_fault_once(tmp_path, tiny_features):
    assert survive("database", tmp_path, tiny_features, uploads=200)["faults"] == 9


@pytest.mark.slow
@pytest.mark.timeout(2400)
@pytest.mark.parametrize("broker", BROKERS)
def test_the_long_run(broker, tmp_path, tiny_features, capsys):
    figures = survive(broker, tmp_path, tiny_features, uploads=5000, faults=50)
    assert figures["faults"] >= 50
    with capsys.disabled():
        print(f"\n{broker}: {figures}")
