"""Reading a recipe or a sweep as people type one."""

import re
from pathlib import Path
from typing import Any

import yaml

from roadrisk.core.errors import UserError, suggest
from roadrisk.core.files import read_text

MAX_MB, MAX_DEPTH = 0.25, 16


class _Loader(yaml.SafeLoader):
    """YAML 1.1 takes the class `no` for False, the seed 010 for 8, and the duration 1:30:00 for 5400."""

    def word_or_bool(self, node: yaml.ScalarNode) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))

    def text_or_int(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value.replace("_", "")) if re.fullmatch(r"[-+]?\d[\d_]{0,30}", node.value) else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.word_or_bool)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.text_or_int)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _check_unique(path: Path, node: yaml.Node | None) -> None:
    """YAML would keep only the last of two equal keys."""
    seen = set()
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        if str(key.value) in seen:
            raise UserError(f"{path}, line {key.start_mark.line + 1}: {key.value} is given twice.")
        seen.add(str(key.value))
        _check_unique(path, value)


def _explained(path: Path, error: Exception) -> UserError:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        return UserError(f"{path}: not valid YAML: {str(error).splitlines()[0]}.")
    advice = " Indent with spaces." if "'\\t'" in str(error.problem) else ""
    advice += " Put a Windows path in single quotes." if "double-quoted" in str(error.context) else ""
    return UserError(f"{path}, line {error.problem_mark.line + 1}: not valid YAML: {error.problem}.{advice}")


def read_yaml(path: Path) -> dict[str, Any]:
    # Text from a web page has no-break spaces for its indentation, and around its colons.
    text = re.sub(r"(?m)(?:^|[:,])[ \xa0]+|\xa0(?=:)", lambda gap: gap[0].replace("\xa0", " "), read_text(path, MAX_MB))
    depth = 0
    try:
        for event in yaml.parse(text):  # Checked before anything is built, since both can exhaust memory.
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise UserError(f"{path}: aliases (*name) and nesting deeper than {MAX_DEPTH} are not read.")
        _check_unique(path, yaml.compose(text, _Loader))
        content = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise _explained(path, error) from error
    return mapping(path, content, "the file", None)


def mapping(path: Path, content: Any, what: str, keys: list[str] | None) -> dict[str, Any]:
    if not isinstance(content, dict | None):
        raise UserError(f"{path}: {what} must be a mapping of options.")
    for key in content or {}:
        if keys is not None and key not in keys:
            raise UserError(f"{path}: unknown key {key} in {what}. {suggest(str(key), keys)}")
    return content or {}
