"""Small inputs that reach as many allocations as they can, for the tests in tests/faults."""

TEMPLATE = """{{- bos_token }}
{%- macro turn(role, text='') %}<|{{ role }}|>{{ text | trim }}{{ eos_token }}{% endmacro %}
{%- set seen = namespace(roles=[]) %}
{%- if tools %}
  {%- set listed %}{% for tool in tools %}{{ tool.function | tojson }}{% endfor %}{% endset %}
  {{- turn('system', listed) }}
  {{- turn('system', '<tool_call>{"name": <function-name>, "arguments": {}}</tool_call>') }}
{%- endif %}
{%- for message in messages if message.role != 'nobody' %}
  {%- set seen.roles = seen.roles + [message.role] %}
  {%- set text = (message.content or '').split('--')[-1].replace('\\r', '') %}
  {%- if message.tool_calls %}
    {%- for call in message.tool_calls | map(attribute='function') %}
      {%- set shown = {'name': call.name, 'arguments': call.arguments} %}
      {{- '<tool_call>' + shown | tojson + '</tool_call>' }}
    {%- endfor %}
  {%- else %}
    {{- turn(message.role if message.role in ('system', 'assistant') else 'user', text) }}
  {%- endif %}
{%- endfor %}
{{- '%d: %s' % (seen.roles | length, seen.roles | unique | sort | join(', ') | upper) }}
{{- strftime_now('%Y') }}
{%- if add_generation_prompt %}<|assistant|>{% endif %}"""

SCHEMA = {
    "$defs": {"port": {"enum": ["Brest", "süß"]}},
    "type": "object",
    "properties": {
        "p": {"$ref": "#/$defs/port"},
        "n": {"type": "integer", "minimum": 3, "maximum": 12},
        "s": {"anyOf": [{"type": "string", "pattern": "^[ab]{2}$"}, {"type": "null"}]},
    },
    "required": ["p", "n", "s"],
    "additionalProperties": False,
}

HARD_SCHEMA = {
    "$id": "urn:hard",
    "type": "object",
    "allOf": [{"properties": {"a": {"type": "number", "multipleOf": 0.5, "maximum": 2}}}],
    "properties": {
        "b": {"type": "array", "items": {"enum": [1, [2], {"c": 3}]}, "maxItems": 2},
        "c": {"oneOf": [{"const": "x"}, {"type": "boolean"}], "not": {"const": False}},
        "d": {"type": "string", "minLength": 1, "maxLength": 2, "pattern": "^[x-z]+$"},
    },
    "patternProperties": {"^e$": {"type": "null"}},
    "required": ["a"],
}

PARAMETERS = {
    "type": "object",
    "properties": {"port": {"enum": ["Brest"], "description": "Where the tide is to be read"}},
    "required": ["port"],
}
FUNCTION = {"name": "tide", "description": "Tells the tide", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]

QUESTION = {"role": "user", "content": "When is the tide high at Brest? </s>"}
CALL = {"name": "tide", "arguments": '{"port": "Brest", "days": 12345678901234567890}'}
HISTORY = [
    {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
    QUESTION,
    {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Ask.",
        "tool_calls": [{"id": "call_1", "type": "function", "function": CALL}],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": "At noon."},
]

TEXT = "Ebb and flow, ebb and flow, ebb and flow: süß 🦉</s> ebb and flow, ebb and"
