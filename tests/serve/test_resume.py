"""`isotile batch` run again: it loses nothing, repeats nothing, and harms no other file."""

import json
import random
import resource
import subprocess
from pathlib import Path

import pytest

from extent import share
from serving import wait_until
from tiny_folder import write_folder
from tiny_models import tiny_model

SAMPLE = Path(__file__).parent / "batch-format-1"
FLAGS = ["--threads=1", "--seed=1", "--max-tokens=6", "--served-model-name=tiny"]


class Job:
    def __init__(self, build, isotile, folder):
        self.program, self.isotile = build / "isotile", isotile
        self.model = write_folder(tiny_model(), folder / "model")
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self.input.write_bytes((SAMPLE / "input.jsonl").read_bytes())

    def arguments(self, *flags):
        return ["batch", self.model, "-i", self.input, "-o", self.output, *FLAGS, *flags]

    def run(self, *flags):
        summary = json.loads(self.isotile(*self.arguments("--json", *flags)).stdout)
        del summary["speculation"]  # which depends on timings
        return summary

    def start(self, **options):
        return subprocess.Popen([self.program, *self.arguments()], **options)

    def refuses(self, words, *flags):
        before = self.output.read_bytes()
        message = self.isotile(*self.arguments(*flags), status=1).stderr
        assert words in message and self.output.name in message and message.count("\n") == 1
        assert self.output.read_bytes() == before

    def records(self):
        """Without what differs from run to run."""
        records = [json.loads(line) for line in self.output.read_bytes().splitlines()]
        for record in records:
            for key in ["id", "created"]:
                record["response"]["body"].pop(key, None)
        return records


@pytest.fixture
def job(build, isotile, tmp_path):
    return Job(build, isotile, tmp_path)


def test_an_output_cut_anywhere_is_completed(job):
    job.run()
    whole, expected = job.output.read_bytes(), job.records()
    ends = [i + 1 for i, byte in enumerate(whole) if byte == ord("\n")]
    near_ends = {end + step for end in [0, *ends] for step in [-2, -1, 0, 1, 20, 70]}
    anywhere = share(range(0, len(whole), 53), 5, 0)
    for cut in sorted({*near_ends, *anywhere} & set(range(len(whole) + 1))):
        job.output.write_bytes(whole[:cut])
        counts = job.run()
        assert (counts["resumed"], counts["failed"]) == (sum(end <= cut for end in ends), 1)
        assert job.records() == expected, cut
        assert job.output.read_bytes().startswith(whole[: whole.rfind(b"\n", 0, cut) + 1])


@pytest.mark.parametrize(
    ("damage", "n_kept"),
    [
        (lambda lines: lines[0] + bytes(4096), 1),
        (lambda lines: lines[0][:300] + bytes(4096), 0),
        (lambda lines: lines[0] + lines[1][:200] + bytes(99) + lines[2][200:] + lines[3], 1),
        (lambda lines: b"".join(lines[:3]) + lines[3][:200] + bytes(50) + lines[3][250:], 3),
        (lambda lines: lines[0] + lines[1][:-2] + b"\n", 1),
        (lambda lines: b"".join(lines[:3]).replace(b"\n", b"\r\n"), 3),
    ],
    ids=["zeros", "torn and zeros", "hole", "hole in the last", "torn and saved", "CRLF"],
)
def test_what_a_power_cut_or_an_editor_leaves_is_completed(job, damage, n_kept):
    job.run()
    expected = job.records()
    job.output.write_bytes(damage(job.output.read_bytes().splitlines(keepends=True)))
    counts = job.run()
    assert (counts["resumed"], counts["failed"]) == (n_kept, 1)
    assert job.records() == expected


def test_a_run_killed_again_and_again_gives_the_same_records(job):
    chance = random.Random(1)
    lines = [{"prompt": f"{i}", "max_tokens": chance.randint(1, 9)} for i in range(1200)]
    job.input.write_text("\n".join(map(json.dumps, lines)))
    job.run()
    expected, n_bytes = job.records(), job.output.stat().st_size
    job.output.write_bytes(b"")
    for size in sorted(chance.randrange(n_bytes * 9 // 10) for _ in range(12)):
        with job.start() as process:
            try:
                wait_until(lambda size=size: job.output.stat().st_size >= size)
            finally:
                process.kill()
    assert job.run()["resumed"] > 0
    assert job.records() == expected


def test_appended_lines_are_answered(job):
    job.run()
    before = job.output.read_bytes()
    assert job.run() == {"requests": 4, "resumed": 4, "failed": 1, "generated_tokens": 0}
    job.input.write_bytes(job.input.read_bytes().replace(b"\n", b"\r\n") + b'{"prompt": "More"}')
    assert job.run("--max-streams=2", "--isa=scalar", "--context=99")["resumed"] == 4
    assert job.output.read_bytes().startswith(before) and job.records()[4]["line"] == 6


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("hill", "hell"), "other input than line 5"),
        (lambda text: "\n" + text, "other input than line 2"),
        (lambda text: text.splitlines()[0], "other input, which had more lines"),
        (lambda text: "", "other input"),
    ],
)
def test_the_output_of_other_input_is_refused(job, change, words):
    job.run()
    job.input.write_text(change(job.input.read_text()))
    job.refuses(words)
    job.refuses(words, "--resume-anyway")


def test_another_model_or_other_settings_need_a_flag_once(job, tmp_path):
    job.run()
    first, second, *_ = job.output.read_bytes().splitlines(keepends=True)
    job.output.write_bytes(first + second[:-9])
    for flag in ["--temperature=0.5", "--stop=x", "--ignore-eos", "--date=2001-01-01"]:
        job.refuses("other sampling flags", flag)
    (tmp_path / "own.jinja").write_text("{{ messages[0].content }}")
    for flag in ["--weights=q8_0", "--kv-type=f32", f"--template={tmp_path}/own.jinja"]:
        job.refuses("another model", flag)
    job.model = write_folder(tiny_model("qwen2"), tmp_path / "other")
    job.refuses("--resume-anyway")
    assert job.run("--resume-anyway")["resumed"] == 1
    assert job.run()["resumed"] == 4
    assert len({record["isotile"]["fingerprint"] for record in job.records()}) == 2


@pytest.mark.parametrize(
    "content",
    [b"My notes", b"My notes\n", b"\n", b'{"id":"mine"}\n', b"\0\0\0\x18ftyp", bytes(4096)],
    ids=["unended", "text", "blank", "JSON", "binary", "zeros"],
)
def test_a_foreign_file_is_refused(job, content):
    job.output.write_bytes(content)
    job.refuses("is not a record", "--resume-anyway")


def test_an_output_that_was_edited_or_is_of_a_later_format_is_refused(job):
    job.run()
    lines = job.output.read_bytes().splitlines(keepends=True)
    for content, words in [
        (lines[0] + lines[2], "other input"),
        (lines[0] + lines[0], "other input"),
        (lines[0][:-9] + b"\n" + lines[1], "is damaged"),
        (lines[0] + b"My notes", "is not a record"),
        (lines[0].replace(b'"format":1', b'"format":12'), "later version"),
    ]:
        job.output.write_bytes(content)
        job.refuses(words)


def test_a_file_of_format_1_is_still_resumed(job):
    """The sample is never made anew. Only its fingerprint may go out of date."""
    job.run()
    expected = job.records()
    sample = (SAMPLE / "output.jsonl").read_text()
    old, new = json.loads(sample.splitlines()[0])["isotile"], expected[0]["isotile"]
    job.output.write_text(sample.replace(old["fingerprint"], new["fingerprint"]))
    assert job.run() == {"requests": 4, "resumed": 3, "failed": 1, "generated_tokens": 2}
    assert job.records()[3] == expected[3]

    sample = sample.replace(f'"version":"{old["version"]}"', '"version":"0.0.1"')
    job.output.write_text(sample.replace(old["fingerprint"], new["fingerprint"]))
    assert job.run()["resumed"] == 3
    job.output.write_text(sample.replace(old["fingerprint"], "0" * 32))
    job.refuses("made by isotile 0.0.1 with another fingerprint")
    assert job.run("--resume-anyway")["resumed"] == 3


def test_a_full_disk_ends_the_run_and_costs_no_record(job):
    job.run()
    expected, n_bytes = job.records(), job.output.stat().st_size * 2 // 3
    job.output.unlink()
    with job.start(
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes)),
    ) as process:
        assert b"cannot write" in process.stderr.read() and process.wait() == 1
    assert job.run()["resumed"] > 0 and job.records() == expected
    done = job.isotile("batch", job.model, "-n1", "-i", job.input, "-o", "/dev/full", status=1)
    assert "cannot write /dev/full" in done.stderr


def test_two_runs_do_not_share_an_output(job):
    job.input.write_text('{"prompt": "a"}\n' + '{"prompt": "a", "max_tokens": 999}\n' * 100_000)
    with job.start() as first:
        try:
            wait_until(lambda: job.output.exists() and job.output.stat().st_size)
            assert "another batch is writing" in job.isotile(*job.arguments(), status=1).stderr
        finally:
            first.kill()
