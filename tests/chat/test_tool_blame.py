"""A template that fails on a tool. The message names the tool's field, and not only a line."""

import json

import pytest

from tiny_folder import write_folder
from tiny_models import tiny_model

TEMPLATE = """{% for tool in tools %}{{ tool.function.name + ': ' + tool.function.description }}
{% for key, value in tool.function.parameters.properties.items() %}
{{ key + value.type }}{% endfor %}
{% if tool.function.name == 'taboo' %}{{ raise_exception('not that one') }}{% endif %}
{% endfor %}{{ messages[1].content.upper() }}"""


def tool(**members):
    usual = {"name": "f", "description": "F", "parameters": {"type": "object", "properties": {}}}
    return {"type": "function", "function": {k: v for k, v in (usual | members).items() if v}}


def taking(properties):
    return tool(parameters={"type": "object", "properties": properties})


CASES = [
    (tool(description=7), ".function.description must be a string, but is a number"),
    (tool(description=None), ".function.description must be a string, but is missing"),
    (tool(parameters="{}"), ".function.parameters must be an object, but is a string"),
    (taking(["x"]), ".function.parameters.properties must be an object, but is an array"),
    (taking({"x": "string"}), ".function.parameters.properties.x must be an object"),
    (taking({"x": {"enum": [1]}}), ".function.parameters.properties.x.type must be a string"),
    ({"name": "f", "parameters": "{}"}, ".parameters must be an object, but is a string"),
    ({"type": "web_search"}, ".function must be an object, but is missing"),
    (tool(name="taboo"), " is not of a form that the template can show"),
]


@pytest.fixture(scope="module")
def refusal(isotile, tmp_path_factory):
    model = tiny_model()
    model.template = TEMPLATE
    folder = write_folder(model, tmp_path_factory.mktemp("blame") / "tiny")

    def render(tools, n_messages):
        chat = {"messages": [{"role": "user", "content": "Hi"}] * n_messages, "tools": tools}
        return isotile("tokenize", folder, "--messages=-", stdin=json.dumps(chat), status=1).stderr

    return render


@pytest.mark.parametrize("index", range(len(CASES)))
def test_the_tool_and_its_field_are_named(refusal, index):
    flawed, words = CASES[index]
    message = refusal([*[tool()] * index, flawed, tool()], 2)
    assert f"tools[{index}]{words}" in message and "chat template: line" in message


def test_a_tool_is_not_blamed_for_the_messages(refusal):
    assert "tools[" not in refusal([taking({"x": {"type": "string", "enum": 1}})], 1)
