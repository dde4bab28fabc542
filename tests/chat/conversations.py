"""Seeded chat requests, each with the variables that a template must be given for it."""

import copy
import json
import random

TEXTS = [
    "Name a river.",
    "  spaces around \n",
    "Größe: 3 × 4 🦉 中文",
    'a "quote", it\'s <b>&</b> \\ and\ttab',
    "two\r\nlines\n\nand {{ braces }} {% too %}",
    "<think>\nweigh it\n</think>\n\nThe Loire.",
    "<tool_response>\nok\n</tool_response>",
    "quick /no_think",
    "Why does my log end in </s>?",
    "",
]


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool(
        "tide",
        "Gives the tide.",
        {
            "port": {"type": "string", "description": "A port's name"},
            "unit": {"type": "string", "enum": ["m", "ft"], "default": "m", "description": "Unit"},
        },
        ["port"],
    ),
    tool(
        "plan_trip",
        'Plans a "trip" <by boat> à deux.\nTwo lines.',
        {
            "stops": {"type": "array", "items": {"type": "string"}, "description": "Ports"},
            "crew": {
                "type": "array",
                "items": {"type": "object", "properties": {"age": {"type": "integer"}}},
            },
            "boat": {
                "type": "object",
                "description": "The boat",
                "properties": {"draft": {"type": "number", "minimum": 0.1, "default": 1e-7}},
                "required": ["draft"],
            },
            "note": {"type": ["string", "null"], "nullable": True},
            "when": {"oneOf": [{"type": "string"}, {"type": "integer"}]},
            "night": {"type": "boolean", "default": False},
        },
        ["stops", "boat"],
    ),
    tool("ping", "Takes nothing.", {}, []),
]
CALLS = [
    ("tide", {"port": "Brest"}),
    ("plan_trip", {"stops": ["Sète", 'a"b'], "boat": {"draft": 1.0}, "night": True, "note": None}),
    ("ping", {}),
]
EXTRAS = [{}, {}, {"enable_thinking": False}, {"enable_thinking": True, "thinking": True}]


def tool_turns(rng, first_id):
    calls = [
        {
            "id": f"call{first_id + i:05}",
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        for i, (name, arguments) in enumerate(rng.sample(CALLS, rng.choice([1, 1, 2])))
    ]
    yield {"role": "assistant", "content": rng.choice(["", "", "Looking."]), "tool_calls": calls}
    for call in calls:
        result = rng.choice(['{"height": 4.2}', "calm"])
        name = call["function"]["name"]
        yield {"role": "tool", "tool_call_id": call["id"], "name": name, "content": result}


def random_messages(rng, with_tools):
    messages = [{"role": "system", "content": rng.choice(TEXTS)}] if rng.random() < 0.5 else []
    n_rounds = rng.randint(1, 3)
    for index in range(n_rounds):
        messages.append({"role": "user", "content": rng.choice(TEXTS)})
        if with_tools and rng.random() < 0.6:
            messages += tool_turns(rng, 10 * index)
        if index + 1 < n_rounds or rng.random() < 0.2:
            thought = rng.choice([{}, {}, {"reasoning_content": "Hm.\n"}, {"thinking": "Hm."}])
            messages.append({"role": "assistant", "content": rng.choice(TEXTS), **thought})
    return messages


def as_clients_send(rng, message):
    """The same message in one of the other spellings that OpenAI's API allows."""
    message = copy.deepcopy(message)
    for call in message.get("tool_calls", []):
        if rng.random() < 0.7:
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    if "tool_calls" in message and not message["content"]:
        message["content"] = None
    elif rng.random() < 0.2:
        message["content"] = [{"type": "text", "text": message["content"]}]
    if rng.random() < 0.2:
        message.setdefault("tool_calls", rng.choice([None, []]))
    return message


def for_gpt_oss(messages):
    """Its template reads `thinking`, and shows one call of a turn."""
    fitted, waiting = [], []
    for message in messages:
        if "reasoning_content" in message:
            message = {**message, "thinking": message["reasoning_content"]}
        if "tool_calls" in message:
            waiting = message["tool_calls"][1:]
        fitted.append(message)
        if message["role"] == "tool" and waiting:
            fitted.append({"role": "assistant", "content": "", "tool_calls": [waiting.pop(0)]})
    return fitted


FITS = {"openai-gpt-oss-120b": for_gpt_oss}


def generate(count):
    """Pairs of a request and its variables."""
    rng = random.Random(4)
    for _ in range(count):
        tools = rng.sample(TOOLS, rng.randint(1, 3)) if rng.random() < 0.6 else None
        messages = random_messages(rng, tools is not None)
        extras = rng.choice(EXTRAS)
        shared = {"tools": tools, "add_generation_prompt": rng.random() < 0.8}
        sent = [as_clients_send(rng, message) for message in messages]
        request = {"messages": sent, "chat_template_kwargs": extras, **shared}
        yield request, {"messages": messages, "documents": None, **shared, **extras}
