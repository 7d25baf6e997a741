"""The YAML and JSON files that users write."""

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
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML or JSON: {error}") from None
