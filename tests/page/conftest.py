"""The browser, and servers with tiny models for it to talk to."""

import json
import re
from contextlib import ExitStack

import pytest

from serving import Server
from tiny_folder import write_folder
from tiny_models import reciting_model
from tiny_tokenizer import EOS, N_TOKENS

from .browser import Browser, BrowserError
from .relay import Relay

# Chromium notes every refused call, however well the page takes it.
FAILED_CALL = re.compile(r"\S+/v1/\S+ - Failed to load resource")


@pytest.fixture(scope="package")
def chromium(tmp_path_factory):
    try:
        browser = Browser(tmp_path_factory.mktemp("browser"))
    except BrowserError as error:
        pytest.skip(f"the pages' tests need Chromium and its chromedriver: {error}")
    yield browser
    browser.close()


@pytest.fixture
def page(chromium):
    """The browser. Anything in its console, such as a breach of the policy, fails the test."""
    yield chromium
    said = chromium.console()
    chromium.run("try { localStorage.clear(); sessionStorage.clear(); } catch {}")
    chromium.open("about:blank")
    assert [line for line in said if not FAILED_CALL.match(line)] == []


def write_reciter(pieces, folder):
    """A model that answers with these pieces of text, each of which is a token of its own."""
    ids = range(N_TOKENS, N_TOKENS + len(pieces))
    write_folder(reciting_model([*ids, EOS], vocab_size=ids.stop), folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    for token, piece in zip(ids, pieces, strict=True):
        added.append({**added[0], "id": token, "content": piece, "special": False})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(build, tmp_path_factory):
    """Starts a server for a tiny model, or for a list of pieces to recite."""

    def start(model, *flags):
        folder = tmp_path_factory.mktemp("model")
        (write_reciter if isinstance(model, list) else write_folder)(model, folder)
        return Server(build, folder, "--served-model-name=some/tiny", "--threads=1", *flags)

    return start


@pytest.fixture
def visit(page, serve, stack):
    """Opens the page of a new server through a relay, and returns the relay."""

    def start(model, *flags):
        relay = stack.enter_context(Relay(stack.enter_context(serve(model, *flags))))
        page.open(relay.url)
        return relay

    return start
