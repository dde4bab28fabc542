"""Fifty schemas that between them use every keyword that can be enforced."""

INTEGER, NUMBER, NULL, BOOLEAN = ({"type": t} for t in ["integer", "number", "null", "boolean"])


def text(**keywords):
    return {"type": "string", "maxLength": 12, **keywords}


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def record(members, optional=(), **keywords):
    required = [name for name in members if name not in optional]
    closed = {"type": "object", "additionalProperties": False}
    return {**closed, "properties": members, "required": required, **keywords}


CAT = record({"kind": {"const": "cat"}, "lives": {**INTEGER, "minimum": 1, "maximum": 9}})
DOG = record({"kind": {"const": "dog"}, "name": text()})
FORMATS = ["date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6", "email", "hostname"]

SCHEMAS = [
    BOOLEAN,
    INTEGER,
    NUMBER,
    {"type": "string"},
    {"type": ["string", "null", "integer"], "maxLength": 3},
    {"enum": ["süß", 'a"b', "\n\0", 1.5, None, [1, {"a": "b"}]]},
    {"const": {"a": [True, 1e-30, 10**30], "\t": "\\"}},
    {"enum": [1, 2, 3, "x", "yy"], "minimum": 2, "minLength": 2},
    {**INTEGER, "minimum": -17, "exclusiveMaximum": 1203},
    {**INTEGER, "exclusiveMinimum": 2.5, "maximum": 2**64 - 1},
    {**INTEGER, "multipleOf": 7, "minimum": -100},
    {**NUMBER, "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    {**NUMBER, "minimum": -273.15, "maximum": -273.149},
    {**NUMBER, "exclusiveMinimum": 1e-7, "maximum": 6.02e23},
    {**NUMBER, "multipleOf": 0.25, "maximum": 10},
    text(minLength=12),
    text(pattern="^[A-Z]{2}-[0-9]{3,}$"),
    text(pattern="a.c", minLength=6),
    text(pattern='^["\\\\\\n/é]+$'),
    text(pattern="^(?=.*[0-9])(?!.*--)[a-z0-9-]{4,}$"),
    *({"type": "string", "format": name} for name in FORMATS),
    text(format="uri", maxLength=40),
    array(INTEGER, minItems=2, maxItems=5),
    array(BOOLEAN, minItems=30),
    array(array(NULL, maxItems=2)),
    array(False, prefixItems=[text(), NUMBER, {"enum": [0]}], minItems=2),
    array(BOOLEAN, prefixItems=[INTEGER], maxItems=3),
    record({"name": text(), "age": INTEGER, 'a"/é': NULL}),
    record(dict.fromkeys("abcde", BOOLEAN), "abde", minProperties=2, maxProperties=3),
    record({"a": INTEGER}, "a", additionalProperties=NULL, propertyNames={"maxLength": 1}),
    record(
        {}, additionalProperties=BOOLEAN, minProperties=3, propertyNames=text(pattern="^[ab]+$")
    ),
    record(
        {"x1": {"minimum": 5}}, patternProperties={"^x[0-9]$": INTEGER, "^.[1-3]$": {"maximum": 9}}
    ),
    {"type": "object", "required": ["z"], "additionalProperties": INTEGER, "maxProperties": 2},
    {"anyOf": [CAT, DOG, NULL]},
    {"oneOf": [CAT, DOG, text(), array(CAT, maxItems=2)]},
    {"oneOf": [{**INTEGER, "maximum": 0}, {**NUMBER, "exclusiveMinimum": 0}]},
    {"allOf": [{**INTEGER, "minimum": 10}, {"maximum": 99}, {"multipleOf": 3}]},
    {
        "allOf": [{"$ref": "#/$defs/cat"}, {"properties": {"lives": {"minimum": 8}}}],
        "$defs": {"cat": CAT},
    },
    record({"leaf": BOOLEAN, "twigs": array({"$ref": "#"}, maxItems=2)}, ["twigs"]),
    {
        "$ref": "#/definitions/list",
        "definitions": {
            "list": {"anyOf": [NULL, record({"next": {"$ref": "#/definitions/list"}})]}
        },
    },
    {"type": ["boolean", "string", "null"], "not": {"type": "string"}},
    record(
        {"pets": array({"oneOf": [CAT, DOG]}, minItems=1, maxItems=3), "at": text(format="date")}
    ),
]
