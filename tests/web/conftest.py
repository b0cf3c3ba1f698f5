import pytest

from tests.service import colour_image

TAGGED = {"red": "red", "green": "green", "blue": "blue", "yellow": None}


@pytest.fixture(scope="session")
def colours(new_service, tiny_features):
    """Makes copies of one trained collection: 30 simulated pictures of each colour, with keys like red/0.

    The first 20 of red, green and blue carry their colour, and blue/29 is wrongly tagged red. Nobody wrote yellow.
    """
    with new_service(features=tiny_features) as original:
        original.configure()
        for colour, tag in TAGGED.items():
            for number in range(30):
                tags = ["red"] if (colour, number) == ("blue", 29) else [tag] if tag and number < 20 else []
                original.sql(
                    "select tagrel.add_image(:key, content => :content, tags => cast(:tags as text[]))",
                    key=f"{colour}/{number}",
                    content=colour_image(colour, number),
                    tags=tags,
                )
        original.settle()
    return lambda **settings: new_service(original.engine.url.database, features=tiny_features, **settings)


@pytest.fixture
def trained(colours):
    with colours() as service:
        yield service


@pytest.fixture
def client(client_of, trained):
    return client_of(trained)
