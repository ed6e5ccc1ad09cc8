import errno

import pytest

from gsla4rec import InputError
from gsla4rec.storage import requests
from gsla4rec.storage.requests import request


def failing(*errors):
    waiting = list(errors)

    def call(store, path):
        if waiting:
            raise waiting.pop(0)
        return path

    return call


def test_a_passing_fault_is_tried_again():
    assert request("memory://shop/a", failing(ConnectionResetError())) == "/shop/a"


def test_a_store_that_stays_down_is_named_without_its_secrets(monkeypatch, caplog):
    monkeypatch.setattr(requests, "PATIENCE", 0.1)
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-token")
    down = RuntimeError('hunter2-token: "http://me:hunter2@127.0.0.1/a?signature=hunter2"')

    with pytest.raises(ConnectionError, match=r"http://127\.0\.0\.1/a.*again to resume") as caught:
        request("memory://shop/a", failing(*[down] * 5))

    assert caught.value.__context__ is None
    assert "hunter2" not in str(caught.value) + caplog.text


@pytest.mark.parametrize(
    ("error", "raised"),
    [(PermissionError(), InputError), (FileNotFoundError(), FileNotFoundError)],
)
def test_a_lasting_fault_is_not_tried_again(error, raised):
    with pytest.raises(raised, match="memory://shop/a"):
        request("memory://shop/a", failing(error))


@pytest.mark.parametrize("error", [KeyError("size"), AttributeError("size"), TypeError("size")])
def test_a_bug_is_raised_as_it_is_and_not_tried_again(error):
    with pytest.raises(type(error), match="size"):
        request("memory://shop/a", failing(error))


@pytest.mark.parametrize(
    "error",
    [
        PermissionError("The provided token has expired."),
        RuntimeError("The refreshed credentials are still expired."),
        OSError(errno.EINVAL, "Bad Request"),
    ],
)
def test_an_expired_token_is_named_and_not_tried_again(error):
    with pytest.raises(InputError, match=r"(?i)memory://shop/a.*expired.*renew"):
        request("memory://shop/a", failing(error))
