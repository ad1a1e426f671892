"""Makes the OpenAPI document mean the same to a generator of types as to a validator.

Generators take a field with a `default` to be always there. That holds for an answer, but not for a request.
"""

import json
import re
from typing import Any

Schemas = dict[str, dict[str, Any]]

_REFERENCE = re.compile(r'"#/components/schemas/([^"]+)"')


def reached_from(part: Any, schemas: Schemas) -> set[str]:
    """The names of the schemas that a part of the document refers to, directly or not."""
    names: set[str] = set()
    while more := set(_REFERENCE.findall(json.dumps(part))) - names:
        names |= more
        part = [schemas[name] for name in more]
    return names


def of_operations(document: dict[str, Any], key: str) -> list[Any]:
    return [operation.get(key) for path in document["paths"].values() for operation in path.values()]


def separate_defaults(document: dict[str, Any]) -> None:
    """A request's defaults move into its descriptions. An answer that echoes one gets a `View` of it."""
    schemas: Schemas = document["components"]["schemas"]
    asked = reached_from(of_operations(document, "requestBody"), schemas)
    answered = reached_from(of_operations(document, "responses"), schemas)
    echoed = {name for name in asked & answered if _with_defaults(schemas[name])}

    def with_views(schema: dict[str, Any]) -> Any:
        text = _REFERENCE.sub(
            lambda found: f'{found[0][:-1]}View"' if found[1] in echoed else found[0], json.dumps(schema)
        )
        return json.loads(text)

    for name in answered - asked:
        schemas[name] = with_views(schemas[name])
    for name in sorted(echoed):
        filled = {"title": f"{name}View", "required": list(schemas[name]["properties"])}
        schemas[f"{name}View"] = with_views(schemas[name]) | filled
    for name in asked:
        for field in _with_defaults(schemas[name]):
            default = json.dumps(field.pop("default"))
            field["description"] = f"{field.get('description', '')} Default: `{default}`.".lstrip()


def _with_defaults(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [field for field in schema.get("properties", {}).values() if "default" in field]
