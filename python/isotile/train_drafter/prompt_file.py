"""Reads a user's prompts: plain text with one on each line, JSON lines, or a JSON array."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import InvalidArgumentError, StorageError
from .prompts import Chat, user_turn

_JSON_SUFFIXES = ".json", ".jsonl", ".ndjson"
_KEYS = "messages", "conversations", "prompt", "question", "instruction", "turns", "text"
_ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise StorageError(f"cannot read the prompts in {path}: {error.strerror}") from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(
            f"{path} is not UTF-8 text at byte {error.start}; save it as UTF-8"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _message(entry: Any) -> dict[str, str]:
    if isinstance(entry, dict):
        role = entry.get("role", entry.get("from"))
        content = entry.get("content", entry.get("value"))
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            content = "".join(str(part.get("text", "")) for part in content)
        if isinstance(role, str) and isinstance(content, str):
            return {"role": _ROLES.get(role, role), "content": content}
    raise ValueError("a message needs a role and content, both text")


def _chat(record: Any) -> Chat:
    if isinstance(record, dict):
        key = next((key for key in _KEYS if record.get(key) is not None), None)
        if key is None:
            raise ValueError(f"an object needs one of the keys {', '.join(_KEYS)}")
        if key == "instruction" and record.get("input"):  # Alpaca's
            return user_turn(f"{record[key]}\n\n{record['input']}")
        return _chat(record[key])
    if isinstance(record, str):
        return user_turn(record)
    if not isinstance(record, list) or not record:
        raise ValueError("a prompt is text or a list of messages")
    if isinstance(record[0], str):  # a user's turns, without the replies between them
        return user_turn(record[0])
    chat = [_message(entry) for entry in record]
    while chat and chat[-1]["role"] == "assistant":  # the target writes its own
        chat.pop()
    if not chat:
        raise ValueError("the chat has only replies")
    return chat


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each with the name of its place in the file."""
    text = _read_text(path)
    lines = [(f"line {n}", line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    whole = _parse(text)
    if isinstance(whole, dict):
        yield "line 1", whole
    elif isinstance(whole, list):
        is_one_chat = any(isinstance(each, dict) and "role" in each for each in whole)
        for n, record in enumerate([whole] if is_one_chat else whole, 1):
            yield f"entry {n}", record
    elif path.suffix.lower() in _JSON_SUFFIXES or (
        lines and isinstance(_parse(lines[0][1]), dict | list)
    ):
        for place, line in lines:
            if (record := _parse(line)) is None:
                raise InvalidArgumentError(f"{path}, {place}: this is not a line of JSON")
            yield place, record
    else:
        yield from lines


def read_prompts(path: Path) -> list[Chat]:
    """Without empty ones and repeats."""
    chats: dict[bytes, Chat] = {}
    for place, record in _records(path):
        try:
            chat = _chat(record)
            texts = [each["content"] for each in chat]
            if any("\0" in text for text in texts):
                raise ValueError("it has a NUL character; is the file text, in UTF-8?")
            if any(text.strip() for text in texts):
                chats[json.dumps(chat, ensure_ascii=False).encode()] = chat
        except ValueError as error:
            raise InvalidArgumentError(f"{path}, {place}: {error}") from None
    if not chats:
        raise InvalidArgumentError(f"{path} has no prompts")
    return list(chats.values())
