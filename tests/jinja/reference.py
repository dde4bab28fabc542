"""Jinja2 with the settings of transformers, and the comparison of our results with it."""

import functools
import json
import subprocess
import warnings
from datetime import datetime

import jinja2
import jinja2.ext
import jinja2.sandbox

NOW = datetime(2031, 3, 9, 14, 5, 7)


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("write"), [], [], body)

    def write(self, caller):
        return caller()


def refuse(message):
    raise jinja2.TemplateError(message)


def dump(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    layout = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


# Constant folding would hide some errors, such as that of slicing a number.
ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True,
    lstrip_blocks=True,
    optimized=False,
    extensions=[Generation, jinja2.ext.loopcontrols],
)
ENVIRONMENT.filters["tojson"] = dump
ENVIRONMENT.globals.update(raise_exception=refuse, strftime_now=NOW.strftime)
compile_template = functools.lru_cache(maxsize=64)(ENVIRONMENT.from_string)


def render(source, variables):
    """Jinja2's text, or the exception that it raised."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compile_template(source).render(variables)
    except Exception as error:
        return error


def drive(command, tasks, env=None):
    """One result for each task from a drive_* program."""
    done = subprocess.run(
        command, input=json.dumps(tasks).encode(), capture_output=True, env=env, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    results = json.loads(done.stdout)
    assert len(results) == len(tasks)
    return results


def agrees(ours, expected):
    """Whether both give the same text, or both fail."""
    return "error" in ours if isinstance(expected, Exception) else ours.get("text") == expected
