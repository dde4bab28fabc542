"""Templates that expect other messages than clients send lose nothing silently."""

import pytest

from ..jinja import reference

JOINS = (
    "{% for m in messages %}{{ '<' + m.role + '>' + m.content }}"
    "{% for call in m.tool_calls %}{{ '(' + call.function.arguments + ')' }}{% endfor %}"
    "{% endfor %}"
)
EVERY_ROLE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}"
SKIPS_OTHERS = (
    "{% for m in messages if m.role in ['system', 'user'] %}<{{ m.role }}>{{ m.content }}"
    "{% endfor %}"
)
REFUSES_OTHERS = (
    "{% for m in messages if m.role not in ['system', 'user'] %}"
    "{{ raise_exception('no such role') }}{% endfor %}" + EVERY_ROLE
)


@pytest.fixture
def render(build, tmp_path):
    command = [build / "tests/chat_drive_chat", tmp_path]
    return lambda source, *messages: reference.drive(command, [[source, messages]])[0]


def says(role, content):
    return {"role": role, "content": content}


def calls(*arguments):
    tool_calls = [{"function": {"name": "f", "arguments": each}} for each in arguments]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def test_a_template_that_joins_arguments_gets_them_as_text(render):
    result = render(JOINS, calls('{"port":"Sète"}', {"depth": 0.1}))
    assert result["text"] == '<assistant>({"port": "Sète"})({"depth": 0.1})'
    assert result["marks"] == "." * 12 + "d" * 17 + ".." + "d" * 14 + "."


@pytest.mark.parametrize("otherwise", ["{{ arguments | tojson }}", "nothing"])
def test_text_that_would_be_escaped_or_lost_keeps_the_first_error(render, otherwise):
    source = (
        "{% set arguments = messages[0].tool_calls[0].function.arguments %}"
        "{{ raise_exception('bad port') if arguments is mapping }}" + otherwise
    )
    assert "bad port" in render(source, calls({"port": "Brest"}))["error"]


@pytest.mark.parametrize("source", [SKIPS_OTHERS, REFUSES_OTHERS, EVERY_ROLE])
def test_developer_becomes_system_where_the_template_does_not_name_it(render, source):
    result = render(source, says("developer", "a"), says("user", "b"), says("developer", "c"))
    assert result["text"] == "<system>a<user>b<system>c"
    assert result["marks"] == "........d......d........d"


@pytest.mark.parametrize("role", ["developer", "narrator"])
def test_a_role_that_the_template_prints_stays(render, role):
    source = EVERY_ROLE + "{% set known = ['developer'] %}"
    assert render(source, says(role, "a\0b"))["text"] == f"<{role}>a\0b"


def test_instructions_that_a_template_would_lose_or_refuse_join_the_first(render):
    later = "{% for m in messages[1:] if m.role == 'system' %}"
    refuses = later + "{{ raise_exception('too late') }}{% endfor %}" + EVERY_ROLE
    skips = (
        "{% for m in messages %}{% if loop.first or m.role == 'user' %}"
        "<{{ m.role }}>{{ m.content }}{% endif %}{% endfor %}"
    )
    system, developer, user = says("system", "a"), says("developer", "b"), says("user", "c")
    for source in [refuses, skips]:
        for messages in [(system, developer, user), (system, user, developer)]:
            assert render(source, *messages)["text"] == "<system>a\n\nb<user>c"
        assert render(source, user, developer)["text"] == "<system>b<user>c"
        assert render(source, system, system, user)["text"] == "<system>a\n\na<user>c"
    assert render(skips, user, system)["text"] == "<system>a<user>c"
    assert "too late" in render(refuses, user, system)["error"]


@pytest.mark.parametrize(
    "members",
    [{"content": [{"type": kind}]} for kind in ["image_url", "input_audio", "video_url", "file"]]
    + [{"images": ["aGk="]}, {"audio": {"id": "a"}}],
)
def test_what_is_not_text_is_refused(render, members):
    error = render(EVERY_ROLE, says("user", "a") | members)["error"]
    assert error.startswith("messages[0]") and "images, audio, video and files" in error


def test_a_mistyped_role_is_refused_rather_than_left_out(render):
    error = render(SKIPS_OTHERS, says("developer", "a"), says("User", "b"))["error"]
    assert "messages[1].role is 'User'" in error
    assert "no such role" in render(REFUSES_OTHERS, says("User", "b"))["error"]


def test_a_template_may_skip_a_role_that_it_names(render):
    source = "{% for m in messages if m.role != 'thought' %}{{ m.content }}{% endfor %}"
    assert render(source, says("thought", "a"), says("user", "b"))["text"] == "b"
