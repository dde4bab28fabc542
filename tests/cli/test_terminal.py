"""`isotile chat`, and what else changes on a terminal."""

import contextlib
import fcntl
import json
import os
import re
import select
import subprocess
import termios

import pytest

STATISTICS = r"\[prompt (\d+) tokens, [^;]+; reply (\d+) tokens"


class Terminal:
    def __init__(self, command):
        self.fd, child = os.openpty()
        self.unread = b""
        self.process = subprocess.Popen(
            command,
            stdin=child,
            stdout=child,
            stderr=child,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(child)

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, pattern):
        """Reads past the next match, and returns it."""
        while not (match := re.search(pattern.encode(), self.unread)):
            assert select.select([self.fd], [], [], 120)[0], self.unread
            data = b""
            with contextlib.suppress(OSError):  # how Linux says that the other side has closed
                data = os.read(self.fd, 4096)
            assert data, self.unread
            self.unread += data
        self.unread = self.unread[match.end() :]
        return match

    def ask(self, keys):
        """Gives the size of the prompt, and waits for the next."""
        self.type(keys)
        n_prompt = int(self.expect(STATISTICS)[1])
        self.expect("> ")
        return n_prompt


@pytest.fixture
def terminal(build):
    opened = []

    def start(*args):
        opened.append(Terminal([build / "isotile", *map(str, args)]))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.fd)


def prompt_sizes(done):
    return [int(n_prompt) for n_prompt, _ in re.findall(STATISTICS, done.stderr)]


def test_a_chat_from_a_pipe_remembers_until_it_is_cleared(isotile, smollm):
    script = b"Hi\r\n\nAnd\\\nyou?\n/help\n/claer\n\xff\n/clear\nHi\n/exit\nUnread\n"
    done = isotile("chat", smollm, "-n3", "--seed=1", "--system", "Be brief.", stdin=script)
    first, second, again = prompt_sizes(done)
    assert first == again < second
    assert "no /claer" in done.stderr and "not valid UTF-8" in done.stderr
    assert done.stdout.splitlines()[0] == done.stdout.splitlines()[-1]


def test_a_chat_survives_a_full_context(isotile, smollm):
    script = "Hi\nMore\n/clear\n" + "word " * 50 + "\nHi"
    done = isotile("chat", smollm, "--context=40", "--ignore-eos", stdin=script)
    first, again = prompt_sizes(done)
    assert first == again
    assert done.stderr.count("is full") == done.stderr.count("It was left out") == 2


def test_a_model_without_a_template_cannot_chat(isotile, gpt2):
    assert "no chat template" in isotile("chat", gpt2, status=1).stderr


def test_ctrl_c_stops_an_answer_and_keeps_the_chat(terminal, smollm):
    chat = terminal("chat", smollm, "--ignore-eos", "--temperature=0")
    sizes = []
    for _ in range(2):
        chat.expect("> ")
        chat.type("What is the capital of France?\n")
        chat.expect("Paris")
        chat.type("\x03")
        chat.expect("Stopped")
        sizes.append(int(chat.expect(STATISTICS)[1]))
    assert sizes[0] < sizes[1]
    chat.expect("> ")
    chat.type("\x04")
    assert chat.process.wait(60) == 0


def test_ctrl_c_stops_a_prefill(terminal, smollm, tmp_path):
    (tmp_path / "t.jinja").write_text("{{ ' a' * (messages[-1].content | int) }}")
    flags = ["--template", tmp_path / "t.jinja", "--prefill-chunk=1", "-n1"]
    chat = terminal("chat", smollm, *flags)
    chat.expect("> ")
    chat.type("8000\n")
    chat.expect("8000\r?\n")
    while b"Stopped" not in chat.unread:  # nothing shows when the prefill has begun
        if select.select([chat.fd], [], [], 0.5)[0]:
            chat.unread += os.read(chat.fd, 4096)
        else:
            chat.type("\x03")
    chat.expect(r"left out\.\s+> ")
    assert chat.ask("2\n") == 2


def test_lines_can_be_edited_recalled_and_abandoned(terminal, build, smollm):
    if b"libedit" not in (build / "isotile").read_bytes():
        pytest.skip("the command was built without libedit")
    chat = terminal("chat", smollm, "-n1")
    chat.expect("> ")
    n_prompt = chat.ask("süß und schön\n")
    chat.type("clear\x01/\n")
    chat.expect(r"anew\.\s+> ")
    chat.type("abandoned")
    chat.expect("abandoned")
    while not select.select([chat.fd], [], [], 0.1)[0]:
        chat.type("\x03")
    chat.expect("> ")
    chat.type("\x1b[A\x1b[A")
    chat.expect("süß und schön")
    assert chat.ask("\n") == n_prompt


def test_control_characters_are_spelled_out(terminal, smollm, tmp_path):
    messages = [{"role": "user", "content": "(\x1b[2J\x9b\tü)"}]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    shown = terminal("tokenize", smollm, "--messages", tmp_path / "chat.json", "--show-text")
    assert shown.expect(r"\((.*)\)")[1].decode() == "\\x1b[2J\\x9b\tü"
