"""The commands, TOML and links of every page are right."""

import re
import shlex
import shutil
from functools import cache

import pytest
from manual import PAGES, ROOT, Reader, arguments_of, blocks, call, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "tutorial.md"], ids=lambda page: page.name)
def test_commands(page, tmp_path):
    reader = Reader(tmp_path)
    shutil.copytree(ROOT / "examples", reader.folder / "examples")
    reader.follow(page)


def test_a_wrong_command_is_noticed_whether_or_not_it_is_run(tmp_path):
    reader = Reader(tmp_path)
    for command in ["blastema check absent.toml", "blastema run MODEL --step", "srun blastema run a --halo 0"]:
        with pytest.raises(AssertionError):
            reader.type(command)


@pytest.mark.parametrize("kind", ["cell", "population", "tissue", "network", "remd"])
def test_the_advice_of_new(kind, tmp_path):
    reader = Reader(tmp_path)
    reader.type(f"blastema new {kind}")
    for command in re.findall("^    (.*)", reader.printed, re.MULTILINE):
        # The tutorial runs this one to its end.
        reader.type(command.replace("run spiral.toml", "run spiral.toml --length 12"))
    assert reader.runs == 3 and [*reader.folder.glob("*.png"), *reader.folder.glob("*.gif")]


@each_page
def test_other_programs_commands_name_what_exists(page):
    for command in (command for block in blocks(page) for command in block.commands()):
        files = re.findall(r"(?<!\S)(?:benchmarks|crates|docs|examples|tests|tools)/\S+", command)
        assert all((ROOT / file).exists() for file in files), command
        if files and files[0].endswith(".py") and arguments_of(command) is None:
            assert all(f'"{option}"' in (ROOT / files[0]).read_text() for option in OPTION.findall(command)), command


@cache
def options():
    """By command."""
    commands = re.findall(r"^  ([a-z]+) ", call("-h").stdout.split("Options:")[0], re.MULTILINE)
    listed = re.compile(r"^ +(?:-\w, )?(--[a-z-]+)", re.MULTILINE)
    return {command: set(listed.findall(call(command, "-h").stdout)) for command in commands if command != "help"}


@each_page
def test_commands_in_sentences_have_real_options(page):
    for span in re.findall(r"`blastema ([a-z][^`]*)`", prose(page)):
        assert set(OPTION.findall(span)) <= options()[shlex.split(span)[0]], span


def test_every_command_and_option_is_in_the_manual():
    text = "".join(page.read_text() for page in PAGES)
    assert [command for command in options() if f"blastema {command}" not in text] == []
    assert set().union(*options().values()) - set(OPTION.findall(text)) <= {"--help"}


EXPERIMENT = {
    "model": f"model = '{ROOT}/examples/models/luo_rudy_1991.cellml'",
    "[time]": "[time]\nlength = '2 s'\nstep = 0.01",
    "[tissue]": "[tissue]\nshape = [99, 99]\nspacing = 0.3\nvoltage = 'membrane.V'\ndiffusivity = 0.1",
}
REMD = {
    "[system]": "[system]\nlattice = 'sc'\ndensity = 0.1\n[[species]]\nname = 'Na'\natoms = 32\n"
    "[[species]]\nname = 'Cl'\natoms = 32",
    "[dynamics]": "[dynamics]\nstep = 0.001\nsteps = 1",
    "[exchange]": "[exchange]\ntemperatures = [1]",
}


def completed(fragment):
    parts = dict(REMD if "[potential]" in fragment else EXPERIMENT)
    if "[population]" in fragment:
        del parts["[tissue]"]
    if "[pacing]" in fragment:
        parts["[time]"] = "[time]\nstep = 0.01"
    top = fragment.split("\n[")[0] if not fragment.startswith("[") else ""
    model = parts.pop("model") if "model" in parts else ""
    rest = [text for header, text in parts.items() if header not in fragment]
    return "\n".join(["" if "model =" in top else model, fragment, *rest])


@each_page
def test_toml(page, tmp_path):
    shutil.copytree(ROOT / "examples/models", tmp_path / "models")
    for block in blocks(page):
        if block.language == "toml":
            # A comment after a table's name gives its header.
            for name, header in re.findall(r'"(\w+\.csv)" +# (.*)', block.text):
                (tmp_path / name).write_text(f"{header}\n{re.sub('[^,]+', '1', header)}\n")
            (tmp_path / "block.toml").write_text(completed(block.text))
            outcome = call("check", "block.toml", folder=tmp_path)
            errors = [line for line in outcome.stderr.splitlines() if line.startswith("error")]
            assert all("No such file" in error for error in errors) and outcome.returncode == bool(errors), errors


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in targets]


@each_page
def test_links(page):
    for target, anchor in links(page):
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}
