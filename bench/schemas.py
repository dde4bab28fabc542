"""Schemas of the kinds that programs ask for, each with a value as a model would write it."""

from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
PROSE = (
    "The ferry left Brest at dawn, but fog in the channel held it back for almost two hours. "
    'The harbour master called the delay "unavoidable", and 214 passengers missed their trains.'
)


def record(is_closed: bool = True, optional: tuple[str, ...] = (), **members: Schema) -> Schema:
    required = [name for name in members if name not in optional]
    closed = {"additionalProperties": False} if is_closed else {}
    return {"type": "object", "properties": members, "required": required, **closed}


def many(item: Schema, **limits: int) -> Schema:
    return {"type": "array", "items": item, **limits}


def text(**keywords: object) -> Schema:
    return {**TEXT, **keywords}


def number(low: float, high: float, kind: str = "number") -> Schema:
    return {"type": kind, "minimum": low, "maximum": high}


PERSON = record(
    name=text(maxLength=60),
    age=number(0, 150, "integer"),
    email=text(format="email"),
    website={"anyOf": [text(format="uri"), {"type": "null"}]},
    tags=many(text(maxLength=20), maxItems=8),
)
ADDRESS = record(False, street=TEXT, city=TEXT, postcode=text(pattern=r"^\d{5}$"))
LINE = record(
    False,
    ("note",),
    sku=text(pattern=r"^[A-Z]{3}-\d{4}$"),
    title=TEXT,
    price=number(0, 1e6),
    note=TEXT,
)
NODE = record(optional=("children",), title=TEXT, children=many({"$ref": "#"}))
ACTIONS = [
    record(action={"const": "search"}, query=TEXT, limit=number(1, 50, "integer")),
    record(action={"const": "open"}, url=text(format="uri")),
    record(action={"const": "write"}, path=TEXT, content=TEXT),
    record(action={"const": "finish"}, answer=TEXT),
]

CASES: dict[str, tuple[Schema, Any]] = {
    "classification": (
        record(
            reason=TEXT,
            label={"enum": ["positive", "negative", "neutral"]},
            confidence=number(0, 1),
        ),
        {"reason": PROSE, "label": "negative", "confidence": 0.87},
    ),
    "person": (
        PERSON,
        {
            "name": "Maëlle Le Goff",
            "age": 41,
            "email": "maelle.legoff@example.org",
            "website": "https://example.org/people/maelle?lang=en",
            "tags": ["pilot", "harbour", "night shift"],
        },
    ),
    "order": (
        record(
            False,
            id=text(format="uuid"),
            placed=text(format="date-time"),
            address=ADDRESS,
            lines=many(LINE, minItems=1),
        ),
        {
            "id": "3f2b8c1e-77aa-4d0e-9b1c-5a6d7e8f9012",
            "placed": "2026-03-14T09:26:53Z",
            "address": {"street": "12 Quai de la Douane", "city": "Brest", "postcode": "29200"},
            "lines": [
                {"sku": "ROP-0412", "title": "Mooring rope, 20 m", "price": 64.9},
                {
                    "sku": "LMP-7730",
                    "title": "Anchor light",
                    "price": 38,
                    "note": "Back in stock soon",
                },
            ],
        },
    ),
    "steps": (
        record(steps=many(record(explanation=TEXT, output=TEXT)), final_answer=TEXT),
        {
            "steps": [
                {
                    "explanation": "Subtract 7 from both sides of the equation.",
                    "output": "8x = -30",
                },
                {
                    "explanation": "Divide both sides by 8 and reduce the fraction.",
                    "output": "x = -15/4",
                },
            ],
            "final_answer": "x = -3.75",
        },
    ),
    "summary": (
        record(
            title=text(minLength=5, maxLength=80),
            summary=text(minLength=20, maxLength=400),
            points=many(text(maxLength=120), minItems=2, maxItems=5),
        ),
        {
            "title": "Fog delays the morning ferry",
            "summary": PROSE,
            "points": ["雾导致渡轮延误两小时", "Most trains did not wait"],
        },
    ),
    "outline": (
        NODE,
        {
            "title": "Sailing at night",
            "children": [
                {"title": "Lights", "children": [{"title": "Buoys"}, {"title": "Other vessels"}]},
                {"title": "Keeping watch"},
            ],
        },
    ),
    "agent": (
        record(thought=TEXT, step={"anyOf": ACTIONS}),
        {
            "thought": "The table is missing, so I should write a script that fetches it.",
            "step": {
                "action": "write",
                "path": "tools/tides.py",
                "content": 'def main():\n    for port in ["Brest", "Cork"]:\n        print(port)\n',
            },
        },
    ),
    "any object": (
        {"type": "object"},
        {
            "port": "Brest",
            "open": True,
            "berths": [3, 4, 11],
            "forecast": {"wind": 6.5, "text": PROSE},
        },
    ),
}
