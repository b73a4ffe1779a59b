"""What this machine offers."""

import json
from typing import Any

from . import _native


class Survey(dict[str, Any]):
    """What `blastema devices --json` prints. It shows as that command's table."""

    def __init__(self, text: str, facts: dict[str, Any]) -> None:
        super().__init__(facts)
        self._text = text

    def __repr__(self) -> str:
        return self._text.rstrip()


def devices() -> Survey:
    """What was found, and how to get what is missing. The entry `devices` lists the names that `run` can use."""
    text, facts = _native.survey()
    return Survey(text, json.loads(facts))
