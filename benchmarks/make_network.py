#!/usr/bin/env python3
"""Writes an irregular PHML network of any number of FSK cells, from the model of one.

The cells lie on a square and are listed in random order. Each reads five values of randomly chosen cells nearby: the
voltage, and four algebraic signals that each depend on the one before. Two of the signals are costly. So a step needs
five exchanges unless something is recomputed.
"""

import argparse
import math
import random
import re
from pathlib import Path

from make_ring import identifier

CAPSULE = "9acc8f19-1a2e-4875-83e2-dffd7eaa459c"
MEMBRANE = "a2c50364-fc5b-4fb2-8d2d-556f2877766b"
CURRENTS, CURRENTS_STIMULUS_PORT = "ae22419b-0511-47fa-bf2c-12563ac0eaad", 11
STIMULUS = "f690ad92-4286-46a8-ae4a-975291d04af8"
CELL, EDGE, PART = range(3)
COUPLER, TEMPLATE = identifier(PART, 0), identifier(PART, 1)
SIGNALS = 5
# The coupler's and the capsule's ports: what a cell hears of signal k, and what it tells.
HEARD, TOLD, OWN_VOLTAGE, CURRENT = 10, 20, 30, 31
REACH = 2
STIMULATED_EVERY = 50


def voltage(cell: int) -> str:
    """The name to record."""
    return f"{MEMBRANE}:v@{identifier(CELL, cell)}"


def apply(operator: str, *operands: str | float) -> str:
    def mathml(operand: str | float) -> str:
        if not isinstance(operand, str):
            return f"<m:cn>{operand}</m:cn>"
        return operand if operand.startswith("<") else f"<m:ci>{operand}</m:ci>"

    return f"<m:apply><m:{operator}/>{''.join(map(mathml, operands))}</m:apply>"


def costly(value: str) -> str:
    for function in ("tanh", "sin", "arctan", "cos", "tanh"):
        value = apply(function, value)
    return value


def port(number: int, direction: str, quantity: int | None = None) -> str:
    source = f' ref-physical-quantity-id="{quantity}"' if quantity else ""
    return f'<is:port port-id="{number}" direction="{direction}"{source}><is:name>p{number}</is:name></is:port>'


def quantity(number: int, name: str, implementation: str) -> str:
    return (
        f'<is:physical-quantity physical-quantity-id="{number}" type="variable-parameter"><is:name>{name}</is:name>'
        f'<is:dimension type="scalar"/>{implementation}</is:physical-quantity>'
    )


def computed(number: int, name: str, value: str) -> str:
    definition = f'<is:definition type="ae" format="mathml"><m:math>{apply("eq", name, value)}</m:math></is:definition>'
    return quantity(number, name, f"<is:implementation>{definition}</is:implementation>")


def received(number: int, name: str, reduction: str) -> str:
    return quantity(
        number,
        name,
        '<is:implementation><is:definition type="assign" sub-type="port" format="reference">'
        f'<is:reference port-id="{number}"/></is:definition>'
        '<is:extra-implementation type="multiple-input-assignment">'
        f'<is:definition type="reduction" sub-type="{reduction}"/></is:extra-implementation></is:implementation>',
    )


def coupler() -> str:
    signals = [
        apply("times", 0.5, apply("minus", "v", "heard0")),
        costly(apply("plus", "told1", "heard1", 1)),
        apply("times", 0.1, apply("plus", "told2", "heard2")),
        apply("times", 0.01, costly(apply("plus", "told3", "heard3"))),
    ]
    quantities = [received(HEARD + k, f"heard{k}", "sum" if k else "mean") for k in range(SIGNALS)]
    quantities += [computed(TOLD + k, f"told{k}", value) for k, value in enumerate(signals, 1)]
    quantities += [received(OWN_VOLTAGE, "v", "sum"), computed(CURRENT, "current", apply("plus", "told1", "heard4"))]
    ports = [port(number, "in") for number in [*range(HEARD, HEARD + SIGNALS), OWN_VOLTAGE]]
    ports += [port(number, "out", number) for number in [*range(TOLD + 1, TOLD + SIGNALS), CURRENT]]
    return (
        f'<is:module module-id="{COUPLER}" type="functional-unit"><is:property><is:name>coupler</is:name>'
        f'<is:capsulation state="true"><is:capsulated-by module-id="{CAPSULE}"/></is:capsulation>'
        f'<is:template state="true"/></is:property><is:port-set>{"".join(ports)}</is:port-set>'
        f"<is:physical-quantity-set>{''.join(quantities)}</is:physical-quantity-set></is:module>"
    )


Wire = tuple[str, str, int, str, int]


def inner_wires() -> list[Wire]:
    return [
        ("functional", MEMBRANE, 1, COUPLER, OWN_VOLTAGE),
        ("functional", COUPLER, CURRENT, CURRENTS, CURRENTS_STIMULUS_PORT),
        ("forwarding", MEMBRANE, 1, CAPSULE, TOLD),
        *(("forwarding", COUPLER, TOLD + k, CAPSULE, TOLD + k) for k in range(1, SIGNALS)),
        *(("forwarding", CAPSULE, HEARD + k, COUPLER, HEARD + k) for k in range(SIGNALS)),
    ]


def outer_wires(names: list[str], chance: random.Random) -> list[Wire]:
    side, wires = math.isqrt(len(names)), []
    offsets = [(x, y) for x in range(-REACH, REACH + 1) for y in range(-REACH, REACH + 1) if x or y]
    for cell, name in enumerate(names):
        near = [cell + y * side + x for x, y in offsets if 0 <= cell % side + x < side]
        near = [other for other in near if 0 <= other < len(names)]
        for k in range(SIGNALS):
            sources = chance.sample(near, chance.choice((1, 1, 1, 2) if k else (1, 2, 3)))
            wires += [("functional", names[source], TOLD + k, name, HEARD + k) for source in sources]
        if cell % STIMULATED_EVERY == 0:
            wires.append(("functional", STIMULUS, 1, name, HEARD + SIGNALS - 1))
    return wires


def as_template(module: re.Match[str]) -> str:
    text = module[0]
    if STIMULUS in text:
        return text
    if module[1] == CAPSULE:
        ports = "".join(port(HEARD + k, "in") + port(TOLD + k, "out") for k in range(SIGNALS))
        text = re.sub(r"(?s)<is:port-set>.*</is:port-set>", f"<is:port-set>{ports}</is:port-set>", text) + coupler()
    return text.replace('<is:template state="false"/>', '<is:template state="true"/>')


def write(source: Path, cells: int, path: Path) -> None:
    chance, names = random.Random(1), [identifier(CELL, cell) for cell in range(cells)]
    edges = [
        f'<is:edge edge-id="{identifier(EDGE, number)}" type="{kind}"><is:tail module-id="{tail}" port-id="{out}"/>'
        f'<is:head module-id="{head}" port-id="{into}"/></is:edge>\n'
        for number, (kind, tail, out, head, into) in enumerate(inner_wires() + outer_wires(names, chance))
    ]
    chance.shuffle(names)
    instances = "".join(
        f'<is:instance module-id="{name}"><is:instance-of template-id="{TEMPLATE}"/></is:instance>\n' for name in names
    )
    text = re.sub(r'(?s)<is:module module-id="([^"]+)".*?</is:module>', as_template, source.read_text(encoding="utf-8"))
    old_port = f'module-id="{CAPSULE}" port-id="1"'
    text = re.sub(r"(?s)<is:edge .*?</is:edge>", lambda edge: "" if old_port in edge[0] else edge[0], text)
    template = f'<is:template template-id="{TEMPLATE}" ref-module-id="{CAPSULE}"/>'
    text = text.replace("<is:template-set/>", f"<is:template-set>{template}</is:template-set>")
    text = text.replace("<is:instance-set/>", f"<is:instance-set>{instances}</is:instance-set>")
    path.write_text(text.replace("</is:edge-set>", "".join(edges) + "</is:edge-set>"), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="fsk.phml, from Flint's examples")
    parser.add_argument("cells", type=int, help="at least 9")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    if arguments.cells < 9:
        parser.error("the network needs at least 9 cells")
    write(arguments.source, arguments.cells, arguments.output)
