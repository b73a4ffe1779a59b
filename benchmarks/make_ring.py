#!/usr/bin/env python3
"""Writes a PHML ring of any number of Luo-Rudy cells, from the templates of Flint's ring example.

Each cell is four instances (cell, gap junction, current sum, ground), listed in random order so that position in the
file says nothing about neighbours. Every twelfth cell is stimulated.
"""

import argparse
import random
import re
from pathlib import Path

PERIOD = 12
PULSE = "02bdaee3-6ae3-4752-a669-113782053c16"
CELL, GAP, SUM, GROUND = range(4)
TEMPLATES = [
    "32c7e491-c28f-418a-a705-74e7a78b7329",
    "da8dd746-a993-4a40-904b-e4bef2636633",
    "f2a7769b-717e-41e4-b677-d86e3d3a6b7b",
    "b56da31c-fe0e-4006-a7ac-9e3462d83e41",
]


def identifier(kind: int, k: int) -> str:
    return f"{kind:08x}-0000-4000-8000-{k + 1:012x}"


def edges_of(k: int, cells: int) -> list[str]:
    after = (k + 1) % cells
    wires = [
        (identifier(CELL, k), 2, identifier(GAP, k), 1),
        (identifier(CELL, after), 2, identifier(GAP, k), 2),
        (identifier(GAP, k), 3, identifier(SUM, k), 2),
        (identifier(GAP, k), 4, identifier(SUM, after), 1),
        (identifier(SUM, k), 4, identifier(CELL, k), 1),
        (identifier(GROUND, k) if k % PERIOD else PULSE, 1, identifier(SUM, k), 3),
    ]
    return [
        f'<is:edge edge-id="{identifier(4 + n, k)}" type="functional"><is:tail module-id="{tail}" port-id="{out}"/>'
        f'<is:head module-id="{head}" port-id="{into}"/></is:edge>'
        for n, (tail, out, head, into) in enumerate(wires)
    ]


def replace_set(text: str, name: str, items: list[str]) -> str:
    before, after = text[: text.index(f"<is:{name}>")], text[text.index(f"</is:{name}>") :]
    return "\n".join([f"{before}<is:{name}>", *items, after])


def ring(source: str, cells: int) -> str:
    old = set(re.findall(r'<is:instance module-id="([^"]+)"', source))
    edges = re.findall(r"(?s)<is:edge .*?</is:edge>", source)
    edges = [edge for edge in edges if old.isdisjoint(re.findall(r'module-id="([^"]+)"', edge))]
    edges += [edge for k in range(cells) for edge in edges_of(k, cells)]
    instances = [
        f'<is:instance module-id="{identifier(kind, k)}">'
        f'<is:instance-of template-id="{TEMPLATES[kind]}"/></is:instance>'
        for k in range(cells)
        for kind in range(4 if k % PERIOD else 3)
    ]
    random.Random(1).shuffle(instances)
    return replace_set(replace_set(source, "instance-set", instances), "edge-set", edges)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="Flint's ringed_Luo_Rudy_1991_model_with_instance.phml")
    parser.add_argument("cells", type=int)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    options.output.write_text(ring(options.source.read_text(encoding="utf-8"), options.cells), encoding="utf-8")


if __name__ == "__main__":
    main()
