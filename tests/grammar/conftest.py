import json

import pytest

import tiny_tokenizer
from grammars import Vocabulary


@pytest.fixture(scope="session")
def byte_vocabulary(build, tmp_path_factory):
    """One token for each byte, so that any text can be tried and sampled."""
    folder = tmp_path_factory.mktemp("byte-vocabulary")
    for name, content in tiny_tokenizer.folder_files(None, False).items():
        (folder / name).write_text(json.dumps(content))
    # It is left open, because a failed test's traceback keeps grammars alive to the end.
    return Vocabulary(build, folder, tiny_tokenizer.N_TOKENS)
