"""Seeds for the targets that read requests and replies."""

import json
import struct

PORT = {
    "type": "object",
    "properties": {"port": {"type": "string"}, "days": {"items": {"type": "integer"}}},
    "required": ["port"],
}
TIDES = {"name": "tides", "description": "High water"}
TOOLS = [
    {"type": "function", "function": {**TIDES, "parameters": PORT, "strict": True}},
    {"type": "function", "function": {"name": "now"}},
]
ARGUMENTS = '{"port": "Br\\"é", "days": [1, 2]}'
CALL = f'{{"name": "tides", "arguments": {ARGUMENTS}'

REPLIES = {
    "hermes": f"<think>Hm</think>\nSo <tool_call>\n{CALL}}}\n</tool_call>\n"
    '<tool_call>{"name":"now","arguments":{"a":null}}</tool_call>',
    "qwen-xml": "<tool_call>\n<function=tides>\n<parameter=port>\nB</\n</parameter>\n"
    "<parameter=days>\n[1]\n</parameter>\n</function>\n</tool_call>",
    "llama3": f'<|python_tag|>{{"name": "tides", "parameters": {ARGUMENTS}}}; '
    '{"name": "now", "parameters": {}}',
    "mistral": f'[THINK]Hm[/THINK][TOOL_CALLS][{CALL}, "id": "a1B2c3D4e"}}]',
    "mistral-v11": f"[TOOL_CALLS]tides[CALL_ID]a1B2c3D4e[ARGS]{ARGUMENTS}[TOOL_CALLS]now[ARGS]{{}}",
    "gemma4": '<|channel>thought\nHm<channel|><|tool_call>call:tides{days:[1,2],port:<|"|>B"\n'
    '<|"|>}<tool_call|><|tool_call>call:now{a:{b:true}}<tool_call|>',
    "harmony": "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary "
    f"to=functions.tides <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
}


def reply_seeds():
    for name, reply in REPLIES.items():
        prompt = "<|start|>assistant" if name == "harmony" else "Hi"
        yield name, TOOLS, reply, prompt
        yield name, TOOLS, reply, prompt, {"type": "string"}, b"\x08"
    yield "", "", "Hm </thi</think>\n\nSo", "<think>\n"
    yield "", "", "<|channel|>final<|message|>So<|end|>", "<|start|>assistant"


def says(role, content, **members):
    return {"role": role, "content": content, **members}


def text(words, kind="text"):
    return {"type": kind, "text": words}


HELLO = {"messages": [says("user", "Hi")]}
SAMPLING = {
    "seed": 2**64 - 1,
    "temperature": 0.9,
    "top_k": 5,
    "top_p": 0.5,
    "min_p": 0.1,
    "presence_penalty": 1,
    "frequency_penalty": -1,
    "repetition_penalty": 1.5,
    "logit_bias": {"97": 5},
    "stop": ["a", "é"],
    "stop_token_ids": [3],
    "min_tokens": 1,
    "n": 2,
    "cache_salt": "s",
    "return_token_ids": True,
}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
USED = {"id": "c", "type": "function", "function": {"name": "tides", "arguments": ARGUMENTS}}
FORMAT = {"type": "json_schema", "name": "f", "schema": {"enum": [1, "a"]}}
NOW = {"name": "now", "strict": True}
NOTHING = {"type": "object", "additionalProperties": False}
TO_THE_END = {"logit_bias": {"10": -100, "32": -100}}

CHATS = [
    HELLO | SAMPLING | {"logprobs": True, "top_logprobs": 2, "user": "u", "other": 1},
    HELLO | STREAM | {"response_format": {"type": "json_schema", "json_schema": FORMAT}},
    HELLO | {"structured_outputs": {"choice": ["a", "bc"]}, "reasoning_effort": "low"},
    HELLO
    | STREAM
    | {
        "tools": TOOLS,
        "tool_choice": {"type": "function", "function": {"name": "now"}},
        "max_completion_tokens": 40,
    },
    {
        "messages": [
            says("developer", [text("Be"), text("brief")]),
            says("assistant", None, tool_calls=[USED], reasoning_content="Hm"),
            says("tool", "4", tool_call_id="c"),
            says("assistant", "So"),
        ],
        "continue_final_message": True,
        "chat_template_kwargs": {"enable_thinking": False},
    },
]
TEXTS = [
    {"prompt": ["a", "b"], **SAMPLING, **STREAM},
    {"prompt": [[1, 2], [3]], "echo": True, "logprobs": 1, "max_tokens": 0},
    {"prompt": [1, 2], "prompt_logprobs": 1, "guided_regex": "[aé]{2}", "suffix": ""},
    {"prompt": "a", "grammar": 'root ::= "a"+', "best_of": 1, "skip_special_tokens": False},
]
LOG = {"type": "custom", "name": "log"}
RESPONSES = [
    {"input": "Hi", "instructions": "Be", "text": {"format": FORMAT}, "stream": True},
    {
        "input": [
            says("user", [text("Hi", "input_text")], type="message"),
            {"type": "reasoning", "summary": [text("Hm", "summary_text")]},
            {"type": "function_call", "call_id": "c", "name": "tides", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "4"},
            {"type": "custom_tool_call", "call_id": "d", "name": "log", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "d", "output": [text("y")]},
        ],
        "reasoning": {"effort": "high"},
        "include": ["reasoning.encrypted_content", "message.output_text.logprobs"],
        "top_logprobs": 1,
    },
    {
        "input": "Hi",
        "tools": [
            {"type": "namespace", "name": "sea", "tools": [LOG]},
            LOG | {"format": {"type": "grammar", "syntax": "regex", "definition": "a"}},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [LOG]},
        "max_output_tokens": 60,
        "stream": True,
        **TO_THE_END,
    },
    {
        "input": "Hi",
        "tools": [{"type": "function", **NOW, "parameters": NOTHING}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "max_output_tokens": 60,
        **TO_THE_END,
    },
]
MESSAGES = [
    HELLO | {"max_tokens": 4, "output_config": {"format": FORMAT, "effort": "low"}},
    {
        "system": [text("Be")],
        "messages": [
            says("user", "Hi"),
            says(
                "assistant",
                [
                    {"type": "thinking", "thinking": "Hm", "signature": "x"},
                    {"type": "tool_use", "id": "c", "name": "tides", "input": {"port": "B"}},
                ],
            ),
            says("user", [{"type": "tool_result", "tool_use_id": "c", "content": [text("4")]}]),
        ],
        "thinking": {"type": "enabled", "budget_tokens": 1024, "display": "omitted"},
        "stop_sequences": ["a"],
        "max_tokens": 4,
        "stream": True,
    },
    HELLO
    | {
        "tools": [{**NOW, "input_schema": NOTHING}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "max_tokens": 60,
        "stream": True,
        **TO_THE_END,
    },
]


def counted(line, *tokens):
    """A section of a router's envelope."""
    return json.dumps(line).encode() + b"\n" + struct.pack(f"<{len(tokens)}i", *tokens)


def request_seeds():
    routes = {
        "chat": CHATS,
        "text": TEXTS,
        "responses": RESPONSES,
        "messages": MESSAGES,
        "input_tokens": RESPONSES[1:2],
        "count_tokens": MESSAGES[1:2],
        "tokenize": [HELLO, {"prompt": "é", "return_token_strs": True}],
        "detokenize": [{"tokens": [195, 169, 258]}],
        "embeddings": [{"input": ["a", "b"], "dimensions": 4, "encoding_format": "base64"}],
    }
    for route, bodies in routes.items():
        yield from ((route, body) for body in bodies)
    progress = counted([{"chunks": 2, "cached": 0, "tokens": 2}], 97, 98)
    plan = counted({"id": "ab", "seed": 1, "choices": 1, "prompts": [2]}, 5, 6)
    yield "chat", HELLO | STREAM, progress
    yield "responses", {"input": "Hi", "stream": True}, progress
    yield "text", {"prompt": "a", **STREAM}, progress, plan
