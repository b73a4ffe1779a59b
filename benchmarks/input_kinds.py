"""Writes inputs of any size, of each kind that `input_scaling.py` measures."""

from collections.abc import Callable, Iterable
from pathlib import Path

# Writes an input of a size into a folder, and returns the arguments that read it.
Writer = Callable[[Path, int], list[str]]
KINDS: dict[str, tuple[int, Writer]] = {}
MATHML = 'xmlns="http://www.w3.org/1998/Math/MathML"'
TIME = "[time]\nlength = 1\nstep = 0.5\nmethod = 'euler'\n"


def kind(name: str, usual: int) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        KINDS[name] = (usual, writer)
        return writer

    return register


def each(template: str, numbers: int | Iterable[int]) -> str:
    """A line for each number `k`, in which `j` is the number before."""
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    return "".join(template.format(k=k, j=k - 1) + "\n" for k in numbers)


def save(folder: Path, name: str, text: str) -> str:
    (folder / name).write_text(text, encoding="utf-8")
    return name


def ci(name: str) -> str:
    return f"<ci>{name}</ci>"


def apply(operator: str, *operands: str) -> str:
    return f"<apply><{operator}/>{''.join(operands)}</apply>"


def math(content: str) -> str:
    return f"<math {MATHML}>{content}</math>"


def rate(state: str, value: str) -> str:
    return apply("eq", apply("diff", f"<bvar>{ci('time')}</bvar>", ci(state)), value)


def variable(name: str, initial: float | None = None) -> str:
    value = "" if initial is None else f' initial_value="{initial}"'
    return f'<variable name="{name}" units="dimensionless" interface="public"{value}/>'


def component(name: str, variables: str, equations: str) -> str:
    return f'<component name="{name}">{variable("time")}{variables}{math(equations)}</component>'


def cellml(folder: Path, content: str) -> list[str]:
    text = f'<model name="m" xmlns="http://www.cellml.org/cellml/2.0#">{content}</model>'
    return ["check", save(folder, "m.cellml", text)]


@kind("CellML states", 500)
def states(folder: Path, n: int) -> list[str]:
    decay = rate("x{k}", apply("minus", apply("times", ci("g{k}"), ci("x{k}"))))
    return cellml(folder, component("c", each(variable("x{k}", 1) + variable("g{k}", 2), n), each(decay, n)))


@kind("CellML components and connections", 500)
def components(folder: Path, n: int) -> list[str]:
    follower = component("c{k}", variable("x", 1) + variable("u"), rate("x", apply("minus", ci("u"), ci("x"))))
    pairs = '<map_variables variable_1="x" variable_2="u"/><map_variables variable_1="time" variable_2="time"/>'
    connection = f'<connection component_1="c{{j}}" component_2="c{{k}}">{pairs}</connection>'
    first = component("c0", variable("x", 1), rate("x", ci("time")))
    return cellml(folder, first + each(follower + connection, range(1, n)))


@kind("CellML terms of one sum", 1000)
def long_sum(folder: Path, n: int) -> list[str]:
    terms = each(apply("times", ci("g{k}"), ci("x")), n)
    variables = variable("x", 1) + each(variable("g{k}", 2), n)
    return cellml(folder, component("c", variables, rate("x", apply("plus", terms))))


def chain(folder: Path, n: int, first: float | None) -> list[str]:
    links = each(apply("eq", ci("a{k}"), apply("times", ci("a{j}"), "<cn>0.999</cn>")), range(n, 0, -1))
    source = apply("eq", ci("a0"), ci("x")) if first is None else ""
    variables = variable("x", 1) + variable("a0", first) + each(variable("a{k}"), range(1, n + 1))
    return cellml(folder, component("c", variables, rate("x", ci(f"a{n}")) + links + source))


@kind("CellML chain of equations", 1000)
def changing_chain(folder: Path, n: int) -> list[str]:
    return chain(folder, n, None)


@kind("CellML chain of constants", 1000)
def constant_chain(folder: Path, n: int) -> list[str]:
    return chain(folder, n, 1)


@kind("CellML misspelt names", 1000)
def misspelt(folder: Path, n: int) -> list[str]:
    equations = each(rate("level{k}", ci("lveel{k}")), n)
    return cellml(folder, component("c", each(variable("level{k}", 1), n), equations))


def sbml(folder: Path, n: int, events: int = 0, more: str = "") -> list[str]:
    species = '<species id="S{k}" compartment="c" initialConcentration="1"/>'
    reaction = (
        '<reaction id="r{k}"><listOfReactants><speciesReference species="S{j}"/></listOfReactants>'
        '<listOfProducts><speciesReference species="S{k}"/></listOfProducts>'
        f"<kineticLaw>{math(apply('times', ci('k{k}'), ci('S{j}')))}</kineticLaw></reaction>"
    )
    event = (
        f"<event><trigger>{math(apply('gt', ci('S1'), '<cn>{k}</cn>'))}</trigger><listOfEventAssignments>"
        f'<eventAssignment variable="S0">{math("<cn>{k}</cn>")}</eventAssignment></listOfEventAssignments></event>'
    )
    parameters = each('<parameter id="k{k}" value="1"/>', n)
    text = (
        '<sbml level="2" version="4"><model><listOfCompartments><compartment id="c" size="1"/></listOfCompartments>'
        f"<listOfSpecies>{each(species, n)}</listOfSpecies><listOfParameters>{parameters}</listOfParameters>{more}"
        f"<listOfReactions>{each(reaction, range(1, n))}</listOfReactions>"
        f"<listOfEvents>{each(event, events)}</listOfEvents></model></sbml>"
    )
    return ["check", save(folder, "m.xml", text)]


@kind("SBML species and reactions", 500)
def reactions(folder: Path, n: int) -> list[str]:
    return sbml(folder, n)


@kind("SBML species and reactions, adaptive", 500)
def adaptive_reactions(folder: Path, n: int) -> list[str]:
    return [*sbml(folder, n), "--method", "adaptive", "--length", "1"]


@kind("SBML events", 200)
def events(folder: Path, n: int) -> list[str]:
    return sbml(folder, 2, n)


@kind("SED-ML changes and data sets", 200)
def sedml(folder: Path, n: int) -> list[str]:
    sbml(folder, n)
    change = '<changeAttribute target="/sbml/model/listOfParameters/parameter[@id=\'k{k}\']/@value" newValue="{k}"/>'
    generator = (
        '<dataGenerator id="g{k}"><listOfVariables><variable id="v" taskReference="t" '
        f"target=\"/sbml/model/listOfSpecies/species[@id='S{{k}}']\"/></listOfVariables>{math(ci('v'))}</dataGenerator>"
    )
    sets = each('<dataSet id="d{k}" dataReference="g{k}"/>', n)
    text = (
        f'<sedML><listOfModels><model id="m" source="m.xml"><listOfChanges>{each(change, n)}</listOfChanges></model>'
        '</listOfModels><listOfSimulations><uniformTimeCourse id="s" initialTime="0" outputStartTime="0" '
        'outputEndTime="1" numberOfSteps="1"/></listOfSimulations><listOfTasks><task id="t" modelReference="m" '
        f'simulationReference="s"/></listOfTasks><listOfDataGenerators>{each(generator, n)}</listOfDataGenerators>'
        f'<listOfOutputs><report id="r"><listOfDataSets>{sets}</listOfDataSets></report></listOfOutputs></sedML>'
    )
    return ["check", save(folder, "s.sedml", text)]


def quantity(number: str, role: str, name: str, definition: str) -> str:
    start = f"<initial-value><definition>{math(apply('eq', ci(name), '<cn>1</cn>'))}</definition></initial-value>"
    return (
        f'<physical-quantity physical-quantity-id="{number}" type="{role}"><name>{name}</name>'
        f"{start if role == 'state' else ''}<implementation><definition>{definition}</definition></implementation>"
        "</physical-quantity>"
    )


def module(name: str, quantities: str, more: str = "", is_template: bool = False) -> str:
    return (
        f'<module module-id="{name}" type="functional-unit"><property><name>{name}</name>'
        f'<template state="{str(is_template).lower()}"/></property><port-set><port port-id="2" direction="in"/>'
        '<port port-id="1" direction="out" ref-physical-quantity-id="1"/></port-set>'
        f"<physical-quantity-set>{quantities}</physical-quantity-set>{more}</module>"
    )


def phml(folder: Path, modules: str, more: str = "") -> list[str]:
    return [
        "check",
        save(folder, "m.phml", f"<insilico-model><module-set>{modules}</module-set>{more}</insilico-model>"),
    ]


INPUT = quantity("2", "variable-parameter", "u", '<reference port-id="2"/>')
FOLLOWER = quantity("1", "state", "x", math(rate("x", apply("minus", ci("u"), ci("x"))))) + INPUT
SOURCE = module("m0", quantity("1", "state", "x", math(rate("x", ci("time")))))


def wires(n: int) -> str:
    edge = '<edge type="functional"><tail module-id="m{j}" port-id="1"/><head module-id="m{k}" port-id="2"/></edge>'
    return f"<edge-set>{each(edge, range(1, n))}</edge-set>"


@kind("PHML modules", 1000)
def modules(folder: Path, n: int) -> list[str]:
    return phml(folder, SOURCE + each(module("m{k}", FOLLOWER), range(1, n)), wires(n))


@kind("PHML chain of algebraic modules", 500)
def algebraic_modules(folder: Path, n: int) -> list[str]:
    relay = quantity("1", "variable-parameter", "x", math(apply("eq", ci("x"), apply("sin", ci("u"))))) + INPUT
    return phml(folder, SOURCE + each(module("m{k}", relay), range(1, n)), wires(n))


@kind("PHML instances and edges", 5000)
def instances(folder: Path, n: int) -> list[str]:
    listed = each('<instance module-id="m{k}"><instance-of template-id="t"/></instance>', range(1, n))
    template = '<template-set><template template-id="t" ref-module-id="cell"/></template-set>'
    more = f"{template}<instance-set>{listed}</instance-set>{wires(n)}"
    return phml(folder, SOURCE + module("cell", FOLLOWER, is_template=True), more)


def table(columns: list[str], rows: int, first: str = "time") -> str:
    return ",".join([first, *columns]) + "\n" + each("{k}" + ",0.5" * len(columns), rows)


@kind("PHML columns of a time series", 50)
def series(folder: Path, n: int) -> list[str]:
    save(folder, "t.csv", table(each("c{k}", n).split(), 100))
    column = quantity("1{k}", "timeseries", "c{k}", '<reference timeseries-id="1" element-id="c{k}"/>')
    return phml(folder, module("m", each(column, n), '<timeseries timeseries-id="1" iref="t.csv"/>'))


def experiment(folder: Path, states_in_model: int, text: str, top: str = "") -> list[str]:
    states(folder, states_in_model)
    return ["check", save(folder, "e.toml", f"model = 'm.cellml'\n{top}{TIME}{text}")]


@kind("`[set]` entries", 500)
def settings(folder: Path, n: int) -> list[str]:
    return experiment(folder, n, "[set]\n" + each("'c.g{k}' = 'default * (1 + cell.index)'", n))


@kind("`[define]` entries, in a chain from its end", 500)
def definitions(folder: Path, n: int) -> list[str]:
    return experiment(folder, 1, "[define]\n" + each("d{k} = 'd{j} + time'", range(n, 0, -1)) + "d0 = 'c.x0'\n")


@kind("Stimuli", 200)
def stimuli(folder: Path, n: int) -> list[str]:
    pulse = "[[stimulus]]\nstart = {k}\nduration = 0.5\nvariable = 'c.g0'\nvalue = {k}"
    return experiment(folder, 1, each(pulse, n))


@kind("Regions", 200)
def regions(folder: Path, n: int) -> list[str]:
    region = "[[region]]\nwhere = 'cell.index == {k}'\nset = {{ 'c.g0' = {k} }}"
    return experiment(folder, 1, f"[population]\nsize = {n}\n" + each(region, n))


@kind("Rows of a population", 20_000)
def population_rows(folder: Path, n: int) -> list[str]:
    save(folder, "t.csv", table(["a", "b", "c"], n, "id"))
    return experiment(folder, 1, "[population]\ntable = 't.csv'\n[set]\n'c.g0' = 'row.a * row.id'\n")


@kind("Columns of a population", 500)
def population_columns(folder: Path, n: int) -> list[str]:
    save(folder, "t.csv", table(each("p{k}(dimensionless)", n).split(), 10, "id"))
    return experiment(folder, n, "[population]\ntable = 't.csv'\n[set]\n" + each("'c.g{k}' = 'row.p{k} + default'", n))


@kind("Columns of a saved state", 500)
def saved_state(folder: Path, n: int) -> list[str]:
    save(folder, "t.csv", table(each("c.x{k},c.old{k}", n).replace(",", " ").split(), 1, "blastema-state-1"))
    return experiment(folder, n, "", "initial = 't.csv'\n")


@kind("Edges of a network", 20_000)
def edges(folder: Path, n: int) -> list[str]:
    cells = n // 10
    save(
        folder,
        "t.csv",
        "source,target,weight\n" + "".join(f"{k % cells},{k * 7 // 10 % cells},0.1\n" for k in range(n)),
    )
    return experiment(folder, 1, f"[population]\nsize = {cells}\n[network]\nedges = 't.csv'\nvoltage = 'c.x0'\n")


@kind("Cells of a VTK mask", 100_000)
def mask(folder: Path, n: int) -> list[str]:
    header = f"# vtk DataFile Version 3.0\nmask\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 100 {n // 100} 1\n"
    save(folder, "m.vtk", f"{header}POINT_DATA {n}\nSCALARS inside int\n" + "1\n" * n)
    tissue = f"[tissue]\nshape = [100, {n // 100}]\nspacing = 1\nvoltage = 'c.x0'\ndiffusivity = 0.1\nmask = 'm.vtk'\n"
    return experiment(folder, 1, tissue)


@kind("Atoms of an XYZ file", 20_000)
def atoms(folder: Path, n: int) -> list[str]:
    lines = "".join(f"Ar {k % 20} {k // 20 % 20} {k // 400}\n" for k in range(n))
    save(folder, "a.xyz", f'{n}\nLattice="20 0 0 0 20 0 0 0 {n // 400}"\n{lines}')
    text = (
        "[system]\npositions = 'a.xyz'\n[potential]\nkind = 'wca'\n[dynamics]\nstep = 0.001\nsteps = 0\n"
        "[exchange]\ntemperatures = [1]\n"
    )
    return ["check", save(folder, "r.toml", text)]


@kind("Rows of a result", 20_000)
def result_rows(folder: Path, n: int) -> list[str]:
    return ["convert", save(folder, "t.csv", table(["a", "b", "c"], n)), "t.isd"]


@kind("Columns of a result", 5000)
def result_columns(folder: Path, n: int) -> list[str]:
    return ["convert", save(folder, "t.csv", table(each("v#{k}", n).split(), 10)), "t.isd"]
