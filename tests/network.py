"""For tests that download."""

import os

import pytest


def without_network(what, error):
    """Tests that need a download are skipped, except in CI."""
    if os.environ.get("CI"):
        raise error
    pytest.skip(f"{what} cannot be downloaded: {error}")
