import itertools

import pytest
import torch

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--downloads", action="store_true", help="also run the tests that download a real model")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def saved(tmp_path):
    """Gives the path of a new file that `torch.save` has written its argument to."""
    numbers = itertools.count()

    def save(value):
        path = tmp_path / f"{next(numbers)}.pt"
        torch.save(value, path)
        return path

    return save
