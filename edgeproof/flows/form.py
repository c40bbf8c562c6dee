"""The study as a form in the Prefect UI: the schema that it is drawn from, and reading what it sends.

Prefect's form sends every default that its schema holds, as if the user had typed it. That would defeat the
defaults that follow from other keys, such as a TensorRT target's precisions. So here a field starts empty,
and its help names the default. What is left empty is left out of the study, just as in a file.
"""

import copy
import json
from collections.abc import Mapping
from typing import Any

from annotated_types import MinLen
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from edgeproof.study.load import section_in
from edgeproof.study.schema import Study
from edgeproof.study.section import accepted

Schema = dict[str, Any]

_OPTIONAL = ("models",)  # a search brings its own
_COMMON = {"path", "good", "region", "folds"}  # of the dataset
_COMMON |= {"name", "weights", "epochs", "image_size", "runtime", "precisions", "ssh", "pool"}
_MOST_REPAIRS = 50
_WORDS = {True: "yes", False: "no"}


def study_schema() -> Schema:
    schema = Study.model_json_schema()
    return _section(schema, schema["$defs"]) | {"description": "The keys of a study file."}


def from_form(value: Any, section: type[BaseModel] = Study) -> Any:
    """What was sent, without the fields that were left empty. Mistakes stay, for validation to explain."""
    if isinstance(value, list):
        return [from_form({} if entry is None else entry, section) for entry in value]
    if not isinstance(value, Mapping):
        return value
    keys = {}
    for key, given in value.items():
        field = section.model_fields.get(key)
        if field is None:
            keys[key] = given
        elif not _is_left_empty(given, field):
            inner = section_in(field.annotation)
            keys[key] = from_form(given, inner) if inner else given
    return keys


def sound_part(keys: Any) -> Study | None:
    """The study without its mistaken keys, so that its folders and weights can be checked as well."""
    if not isinstance(keys, Mapping):
        return None
    keys = copy.deepcopy(dict(keys))
    for _ in range(_MOST_REPAIRS):
        try:
            return Study.model_validate({"name": "unnamed"} | keys, context={"folder": None})
        except ValidationError as error:
            if not _drop(keys, error.errors()[0]["loc"]):
                break
    return None


def _drop(keys: Any, location: tuple[int | str, ...]) -> bool:
    """Remove the innermost key on the way to a mistake. Lists keep their entries, and so their numbers."""
    if location and isinstance(keys, list) and isinstance(location[0], int):
        return _drop(keys[location[0]], location[1:])
    if not (location and isinstance(keys, dict) and location[0] in keys):
        return False
    if not _drop(keys[location[0]], location[1:]):
        del keys[location[0]]
    return True


def _is_left_empty(value: Any, field: FieldInfo) -> bool:
    if value is None:  # unless null is a choice of its own, other than the default
        return field.default is None or type(None) not in accepted(field.annotation)
    return value == [] and (field.default is None or any(isinstance(rule, MinLen) for rule in field.metadata))


def _section(schema: Schema, definitions: Schema) -> Schema:
    required = [key for key in schema.get("required", ()) if key not in _OPTIONAL]
    properties = {}
    for key, field in schema["properties"].items():
        title = key.replace("_", " ").title()
        control = _control(field, definitions)
        if "properties" in control:
            control = _in_two_tabs(control) if key in required else _folded(control, field, definitions)
        labels = {"title": title, "description": _help(field), "position": field.get("position", 0)}
        properties[key] = control | labels
    return {"type": "object", "properties": properties, "required": required}


def _folded(section: Schema, field: Schema, definitions: Schema) -> Schema:
    """Two tabs, of which the second opens the section."""
    if field.get("default") is not None:
        return {"anyOf": [{"type": "null", "title": "Defaults"}, section | {"title": "Set"}]}
    # A section such as `search` acts by being there, but the form would not send it with every field empty.
    for key, inner in _members(field, definitions)[0]["properties"].items():
        if inner.get("default") is not None:
            section["properties"][key]["default"] = inner["default"]
            break
    return {"anyOf": [{"type": "null", "title": "Not set"}, section | {"title": "Set"}]}


def _members(field: Schema, definitions: Schema) -> list[Schema]:
    """The types that a field takes, other than null."""
    return [
        definitions[member["$ref"].rpartition("/")[2]] if "$ref" in member else member
        for member in field.get("anyOf", [field])
        if member.get("type") != "null"
    ]


def _control(field: Schema, definitions: Schema) -> Schema:
    """The simplest input that takes the field's values. A union would be drawn as a row of tabs."""
    members = _members(field, definitions)
    choices = [_choices(member) for member in members]
    if choices == [[True, False]] and field.get("default") is False:
        return {"type": "boolean"}  # an untouched switch looks off, so only such a field may be one
    if all(choices):
        values = [value for some in choices for value in some]
        names = [_WORDS[value] if isinstance(value, bool) else str(value) for value in values]
        return {"enum": values, "x-enum-varnames": names}
    # An empty box already means the default, so a word such as "auto" needs no tab of its own.
    inputs = [
        _input(member, definitions)
        for member, some in zip(members, choices, strict=True)
        if some != [field.get("default")]
    ]
    return inputs[0] if len(inputs) == 1 else {"anyOf": inputs}


def _input(member: Schema, definitions: Schema) -> Schema:
    if "properties" in member:
        return _section(member, definitions)
    if choices := _choices(member):
        return {"enum": choices, "title": "choose"}
    # No limits: the browser would refuse such a value in its own words, which name no fix.
    plain: Schema = {key: member[key] for key in ("type", "maxItems") if key in member}
    if member.get("type") == "array":
        plain["items"] = _in_two_tabs(_control(member.get("items") or member["prefixItems"][0], definitions))
    return plain


def _in_two_tabs(entry: Schema) -> Schema:
    """A long section opens with its common keys, unless its stored values need the rest."""
    if "properties" not in entry:
        return entry
    common = {key: control for key, control in entry["properties"].items() if key in _COMMON}
    return {"anyOf": [entry | {"title": "Common keys", "properties": common}, entry | {"title": "All keys"}]}


def _choices(member: Schema) -> list[Any]:
    if "const" in member:
        return [member["const"]]
    return [True, False] if member.get("type") == "boolean" else list(member.get("enum", ()))


def _help(field: Schema) -> str:
    default, text = field.get("default"), field.get("description", "")
    if default is None or default is False or default == [] or isinstance(default, dict):
        return str(text)
    if isinstance(default, list):
        shown = ", ".join(f'one named "{v["name"]}"' if isinstance(v, dict) else str(v) for v in default)
    else:
        shown = _WORDS[default] if default is True else json.dumps(default).strip('"')
    return f"{text} Default: {shown}.".strip()
