"""Fixtures for the tokenizer tests."""

import json
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("tokenizer_kit")


@pytest.fixture
def ours(build, tmp_path):
    """Opens our tokenizer on a path, or on a tokenizer or its JSON, saved with the given config."""
    from tokenizer_kit import Ours

    def open_tokenizer(source, **config):
        if isinstance(source, Path):
            return Ours(build, source)
        text = json.dumps(source) if isinstance(source, dict) else source.to_str(pretty=True)
        (tmp_path / "tokenizer.json").write_text(text, encoding="utf-8")
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
        return Ours(build, tmp_path)

    return open_tokenizer
