"""The YAML and JSON files that users write."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from segwright_shared.errors import InputError


def refuse_repeated_keys(node: yaml.MappingNode) -> None:
    """A repeated key would quietly replace the earlier one."""
    keys = [key.value for key, _ in node.value]
    for index, (key, _) in enumerate(node.value):
        if key.value in keys[:index]:
            raise yaml.MarkedYAMLError(None, None, f"{key.value} is repeated", key.start_mark)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        refuse_repeated_keys(node)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """JSON is read too, even where it is no valid YAML, as with tabs."""
    text = _text(path)
    if path.suffix.lower() == ".json":
        with suppress(InputError):
            return read_json(path)
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark.line + 1 if error.context_mark else line
        within = f", {error.context} from line {start}" * (start < line)
        fault = f"{error.problem}{within}"
    except yaml.reader.ReaderError as error:
        line, fault = text.count("\n", 0, error.position) + 1, error.reason
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not YAML or JSON: {error}.") from None
    raise InputError(f"{path} is not YAML or JSON: line {line}: {fault}.")


def read_json(path: Path) -> Any:
    text = _text(path)

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if fields.setdefault(key, value) != value:
                raise json.JSONDecodeError(f'"{key}" is repeated', text, text.rfind(f'"{key}"'))
        return fields

    try:
        return json.loads(text, object_pairs_hook=mapping)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path} is not JSON: {place}: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None


def _text(path: Path) -> str:
    """UTF-8 or UTF-16, as editors save it."""
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8.") from None
