import pytest
from scenes import Scene, Stock


@pytest.fixture(scope="session")
def stock(cli, tmp_path_factory):
    return Stock(cli, tmp_path_factory.mktemp("stock"))


@pytest.fixture
def scene_of(cli, build, stock, tmp_path):
    return lambda name, **environment: Scene(
        cli, build, stock, name, tmp_path / "scene", **environment
    )
