#!/usr/bin/env python3
"""Derives the tables and polynomials of the elementary functions. Needs mpmath and rustfmt.

Run it with no arguments to rewrite crates/kernel/src/elementary/constants.rs.
"""

import struct
import subprocess
from collections.abc import Callable
from itertools import groupby, pairwise
from pathlib import Path

from mpmath import mp, mpf

mp.prec = 200

Function = Callable[[mpf], mpf]

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "crates/kernel/src/elementary/constants.rs"
# A double with this many significant bits has a low word of zero, and fits in a GPU instruction.
SHORT = 21
# The bits of the smallest significand that the logarithm reduces to. It puts 1 well inside an interval.
LOG_START = 0x3FE6_8000_0000_0000


def rounded(value: mpf, bits: int = 53) -> mpf:
    with mp.workprec(bits):
        return +value


def split(value: mpf, *widths: int) -> list[mpf]:
    """Parts of the given widths whose sum is nearly the value."""
    parts: list[mpf] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits))
    return parts


def from_bits(bits: int) -> mpf:
    return mpf(struct.unpack("<d", struct.pack("<Q", bits))[0])


def remez(points: list[mpf], values: list[mpf], weights: list[mpf], powers: list[int]) -> list[mpf]:
    """The coefficients of consecutive powers that make the largest weighted error at the points least."""
    # Dividing by the lowest power leaves an ordinary polynomial, whose best error alternates in sign.
    values = [value / x ** powers[0] for x, value in zip(points, values, strict=False)]
    weights = [weight * abs(x) ** powers[0] for x, weight in zip(points, weights, strict=False)]
    count = len(powers)
    reference = [(2 * i + 1) * len(points) // (2 * count + 2) for i in range(count + 1)]
    while True:
        rows = [[points[i] ** n for n in range(count)] + [(-1) ** k / weights[i]] for k, i in enumerate(reference)]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in reference])
        errors = [
            w * (value - mp.polyval(coefficients[::-1], x))
            for x, value, w in zip(points, values, weights, strict=False)
        ]
        sizes = [abs(error) for error in errors]
        if max(sizes) < abs(level) * 1.001:
            return list(coefficients)
        candidates = [i for i, size in enumerate(sizes) if size > abs(level) * 0.999999]
        signs = [error > 0 for error in errors]
        reference = [max(run, key=sizes.__getitem__) for _, run in groupby(candidates, signs.__getitem__)]
        while len(reference) > count + 1:
            reference.pop(0 if sizes[reference[0]] < sizes[reference[-1]] else -1)


def fit(target: Function, weight: Function, low: mpf, high: mpf, widths: list[int]) -> tuple[list[mpf], mpf]:
    """A near-minimax polynomial whose coefficients have the given widths in bits, and its weighted error.

    Coefficients are rounded one at a time, and those still free make up for it.
    """
    points = [(low + high) / 2 - (high - low) / 2 * mp.cospi((i + mpf(0.5)) / 400) for i in range(400)]
    values, weights = [target(x) for x in points], [abs(weight(x)) for x in points]
    free, result = list(range(len(widths))), [mpf(0)] * len(widths)
    while free:
        best = remez(points, values, weights, free)
        end = -1 if widths[free[-1]] < widths[free[0]] else 0
        power = free.pop(end)
        result[power] = rounded(best[end], widths[power])
        values = [value - result[power] * x**power for x, value in zip(points, values, strict=False)]
    return result, max(abs(value * w) for value, w in zip(values, weights, strict=False))


def literal(value: mpf) -> str:
    return repr(float(value))


def constant(name: str, doc: str, value: mpf) -> str:
    return f"/// {doc}\npub const {name}: f64 = {literal(value)};\n"


def array(name: str, doc: str, values: list[mpf]) -> str:
    return f"/// {doc}\npub const {name}: [f64; {len(values)}] = [{', '.join(map(literal, values))}];\n"


def polynomial(name: str, doc: str, fitted: tuple[list[mpf], mpf]) -> str:
    return array(name, f"{doc}, to a relative error of {mp.nstr(fitted[1], 2)}.", fitted[0])


def exponential() -> list[str]:
    inverse = rounded(16 / mp.ln2, SHORT)
    reach = mp.ln2 / 32 + 750 * abs(inverse * mp.ln2 / 16 - 1)
    powers = [mpf(2) ** (mpf(j) / 16) for j in range(16)]

    def beyond_linear(r: mpf) -> mpf:
        return (mp.expm1(r) - r) / r**2

    return [
        array("LN_2", "ln 2 in two parts, the first short.", split(mp.ln2, SHORT, 53)),
        constant("SIXTEEN_OVER_LN_2", "16 / ln 2, short.", inverse),
        array("POWERS_OF_TWO", "2^(j/16).", [rounded(power) for power in powers]),
        array("POWER_TAILS", "The relative rounding error of each power.", [p / rounded(p) - 1 for p in powers]),
        polynomial(
            "EXP",
            "exp r = 1 + r + r²·P(r)",
            fit(beyond_linear, lambda r: r**2 / mp.exp(r), -reach, reach, [SHORT, 53, 53, SHORT, SHORT]),
        ),
        polynomial("EXPM1", "exp r - 1 = r + r²·P(r)", fit(beyond_linear, abs, -reach, reach, [53] * 5 + [SHORT])),
    ]


def best_reciprocal(low: mpf, high: mpf) -> mpf:
    """The number c that brings z·c - 1 nearest to 0 over an interval, of those for which it is always a double."""
    if low <= 1 < high:
        return mpf(1)
    spacing = mpf(2) ** (-52 if low >= 1 else -53)
    choices = []
    for scale in (2**bits for bits in range(9)):
        for c in (mp.floor(2 * scale / (low + high)) / scale, mp.ceil(2 * scale / (low + high)) / scale):
            reach = max(abs(low * c - 1), abs(high * c - 1))
            if reach <= 2**53 * spacing / scale:
                choices.append((reach, c))
    return min(choices)[1]


def logarithm() -> list[str]:
    edges = [from_bits(LOG_START + (j << 48)) for j in range(17)]
    reciprocals = [best_reciprocal(low, high) for low, high in pairwise(edges)]
    low = min(z * c - 1 for z, c in zip(edges, reciprocals, strict=False))
    high = max(z * c - 1 for z, c in zip(edges[1:], reciprocals, strict=False))
    heads = [mp.nint(-mp.log(c) * 2**40) / 2**40 for c in reciprocals]

    def beyond_square(r: mpf) -> mpf:
        return (mp.log1p(r) - r + r**2 / 2) / r**3

    return [
        f"/// The bits of the first interval's start.\npub const LOG_START: i64 = {LOG_START:#_x};\n",
        array(
            "RECIPROCALS",
            f"For each interval, c with z·c - 1 exact and within {float(max(-low, high)):.4f}.",
            reciprocals,
        ),
        array("LOG_HEADS", "-ln c to a multiple of 2^-40.", heads),
        array(
            "LOG_TAILS", "The rest of -ln c.", [-mp.log(c) - head for c, head in zip(reciprocals, heads, strict=False)]
        ),
        polynomial(
            "LOG",
            "ln(1 + r) = r + r²·P(r)",
            fit(lambda r: (mp.log1p(r) - r) / r**2, abs, low, high, [53] * 6 + [SHORT] * 2),
        ),
        polynomial(
            "LOG_PRECISE",
            "ln(1 + r) = r - r²/2 - r³/2·P(r)",
            fit(lambda r: -2 * beyond_square(r), lambda r: r**2 / 2, low, high, [53] * 7 + [SHORT] * 2),
        ),
        array("LOG10_E", "1 / ln 10 in two parts.", split(1 / mp.ln10, 53, 53)),
    ]


def circular() -> list[str]:
    def odd(function: Function) -> Function:
        return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def cosine(z: mpf) -> mpf:
        return (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2

    with mp.workprec(1400):
        words = [mp.floor(mp.ldexp(2 / mp.pi, 32 * (i + 1))) % 2**32 for i in range(37)]
    zero, reach = mpf(0), (mp.pi / 4 * 1.0001) ** 2
    angles = [split(mp.atan(mpf(j) / 15), 53, 53) for j in range(16)]
    return [
        array("HALF_PI", "π/2 in three parts.", split(mp.pi / 2, 53, 53, 53)),
        array("TWO_OVER_PI_WORDS", "The digits of 2/π in base 2^32.", words),
        polynomial("SIN", "sin r = r + r³·P(r²)", fit(odd(mp.sin), abs, zero, reach, [53] * 6)),
        polynomial("COS", "cos r = 1 - r²/2 + r⁴·P(r²)", fit(cosine, lambda z: z * z, zero, reach, [53] * 6)),
        array("ANGLE_HEADS", "atan(j/15).", [angle[0] for angle in angles]),
        array("ANGLE_TAILS", "The rest of atan(j/15).", [angle[1] for angle in angles]),
        polynomial("ATAN", "atan u = u + u³·P(u²)", fit(odd(mp.atan), abs, zero, mpf(1) / 29**2, [53] * 4)),
    ]


def single() -> list[str]:
    reach, low, high = mp.ln2 / 2 * 1.001, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1

    def beyond_linear(r: mpf) -> mpf:
        return (mp.expm1(r) - r) / r**2

    return [
        array("SINGLE_LN_2", "ln 2 in two float32 parts, the first of 16 bits.", split(mp.ln2, 16, 24)),
        polynomial(
            "SINGLE_EXP",
            "In float32, exp r = 1 + r + r²·P(r)",
            fit(beyond_linear, lambda r: r**2 / mp.exp(r), -reach, reach, [24] * 4),
        ),
        polynomial(
            "SINGLE_EXPM1", "In float32, exp r - 1 = r + r²·P(r)", fit(beyond_linear, abs, -reach, reach, [24] * 5)
        ),
        polynomial(
            "SINGLE_LOG",
            "In float32, ln(1 + r) = r + r²·P(r)",
            fit(lambda r: (mp.log1p(r) - r) / r**2, abs, low, high, [24] * 8),
        ),
    ]


def main() -> None:
    header = (
        "//! Written by `tools/elementary_constants.py`. Polynomials start with their constant term. "
        "A short number has\n"
        "//! a low word of zero, and so fits in a GPU instruction.\n\n"
        '#![allow(clippy::approx_constant, reason = "the values are derived, not typed")]\n'
    )
    TARGET.write_text("\n".join([header, *exponential(), *logarithm(), *circular(), *single()]), encoding="utf-8")
    subprocess.run(["rustfmt", "--edition", "2024", TARGET], check=True)


if __name__ == "__main__":
    main()
