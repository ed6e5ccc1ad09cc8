"""Reads the YAML files that users write."""

from typing import Any, Protocol

import yaml

from gsla4rec.common.errors import InputError


class Readable(Protocol):
    """A path or a URL."""

    def read_bytes(self) -> bytes: ...


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would silently keep the last of two equal keys."""
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} gives the key '{name}' a second time")
            seen.add(name)
        return super().construct_mapping(node, deep)


def read_yaml(file: Readable, what: str) -> Any:
    """`what` names the file in an error."""
    try:
        return yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{what} cannot be read: {error.strerror or error}.") from None
    except (yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "in").split())
        raise InputError(f"{what} is not valid YAML: {reason}.") from None
