"""Making a JSON Schema ask for the kind of value that it describes.

By the standard, `{"required": ["answer"]}` accepts any text, since `required` says nothing of
values that are not objects. Whoever writes it wants an object.
"""

from typing import Any

_KEYWORDS = {
    "object": "required properties patternProperties additionalProperties propertyNames "
    "minProperties maxProperties dependentRequired",
    "array": "items prefixItems contains minItems maxItems uniqueItems",
    "string": "minLength maxLength pattern",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
}
_NAMED_PARTS = ("properties", "patternProperties", "$defs", "definitions")
_PARTS = ("items", "prefixItems", "additionalProperties")
_ALTERNATIVES = ("allOf", "anyOf", "oneOf")


def with_implied_types(schema: Any, typed: bool = False) -> Any:
    """A copy with `type` added wherever an object or a list is described without one.

    `typed` is whether an enclosing schema has already said what this same value may be.
    """
    if isinstance(schema, list):
        return [with_implied_types(each, typed) for each in schema]
    if not isinstance(schema, dict):
        return schema
    stricter = dict(schema)
    described = [kind for kind, words in _KEYWORDS.items() if schema.keys() & words.split()]
    typed = typed or bool(schema.keys() & {"type", "enum", "const"})
    alternatives = [each for key in _ALTERNATIVES for each in schema.get(key, ())]
    typed_inside = any(isinstance(each, dict) and "type" in each for each in alternatives)
    if not (typed or typed_inside) and {"object", "array"}.intersection(described):
        stricter["type"], typed = described, True
    for key, value in schema.items():
        if key in _NAMED_PARTS and isinstance(value, dict):
            stricter[key] = {name: with_implied_types(each) for name, each in value.items()}
        elif key in _PARTS or key in _ALTERNATIVES:
            stricter[key] = with_implied_types(value, typed and key in _ALTERNATIVES)
    return stricter
