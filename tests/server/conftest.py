import pytest
from serving import Desk, Talker, serving


@pytest.fixture(scope="session")
def talker(tmp_path_factory):
    return Talker(tmp_path_factory.mktemp("talker"))


@pytest.fixture(scope="session")
def plain(cli, talker):
    """A server with no cache."""
    with serving(cli, "-m", talker.folder, "--max-new-tokens", 12) as running:
        yield running


@pytest.fixture(scope="session")
def desk(cli, tmp_path_factory):
    return Desk(cli, tmp_path_factory.mktemp("serve"))
