"""Values as they stand in a settings file."""

import io
import sys

from ruamel.yaml import YAML


def one_line(value: object) -> str:
    """`value` on one line, with the quotes that it needs."""
    if isinstance(value, str):
        # Alone, text would be written as a whole document.
        return one_line([value])[1:-1]
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, sys.maxsize
    yaml.dump(value, text)
    return text.getvalue().strip()
