"""Reads the manual's pages, and follows one as a reader would. docs/testing.md states the rules."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BINARY = Path(os.environ.get("BLASTEMA") or shutil.which("blastema") or ROOT / "target/debug/blastema").absolute()

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$|(?<=\n\n)((?:    [^\n]*\n)+)", re.MULTILINE | re.DOTALL)
# Whatever could listen on the network or reach another machine is here, and so is never run.
NOT_RUN = re.compile(
    r"\bgpu\b|\b(mpirun|srun)\b|blastema (serve|exec|project)\b|--(spare-)?servers|--discover"
    r"|blastema \w+ [A-Z]{3,}\b"
)
SHELL_TOOLS = {"cmp", "mkdir"}


@dataclass
class Block:
    language: str
    text: str

    def commands(self):
        """Each on one line, without its comment."""
        lines = self.text.replace("\\\n", " ").splitlines() if self.language in ("", "sh") else []
        lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)
        return [re.sub(r"^cargo run --release -- ", "blastema ", line) for line in lines if line]


def blocks(page):
    return [Block(language, fenced or indented) for language, fenced, indented in BLOCK.findall(page.read_text())]


def prose(page):
    return BLOCK.sub("", page.read_text())


def call(*arguments, folder=None):
    return subprocess.run([BINARY, *arguments], cwd=folder, capture_output=True, text=True, timeout=60)


def arguments_of(command):
    """What `blastema` is given, or None for another program's command."""
    words = shlex.split(command)
    is_launched = words[0] in ("mpirun", "srun") or re.fullmatch(r"\w+=.*", words[0])
    return words[words.index("blastema") + 1 :] if "blastema" in words[: None if is_launched else 1] else None


def parse(arguments):
    """The parser reads from the left, and prints the help if it gets that far. Nothing is run."""
    assert arguments[0] != "exec" or "--" in arguments, "without `--`, the program would get --help and be run"
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    outcome = call(*own, "--help")
    assert outcome.returncode == 0 and "Usage:" in outcome.stdout, f"{arguments}\n{outcome.stderr}"


class Reader:
    """Someone with a shell in an empty folder, and nothing of Blastema but the command."""

    def __init__(self, scratch, device=None):
        self.folder, self.device, self.printed, self.runs = scratch / "work", device, "", 0
        self.folder.mkdir()
        (scratch / "bin").mkdir()
        (scratch / "bin/blastema").symlink_to(BINARY)
        path = f"{scratch / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "BLASTEMA_CREDENTIALS": str(scratch / "credentials")}

    def follow(self, page):
        for block in blocks(page):
            if block.language == "toml" and (name := re.match(r"# (\S+\.toml)\n", block.text)):
                (self.folder / name[1]).write_text(block.text)
            if block.language == "text":
                for line in block.text.splitlines():
                    assert re.search(re.escape(line).replace("…", ".*"), self.printed), self.printed
            for command in block.commands():
                self.type(command)

    def type(self, command):
        program, arguments = command.split()[0], arguments_of(command)
        if program == "cd":
            self.folder = (self.folder / shlex.split(command)[1]).resolve(strict=True)
        elif arguments is not None and NOT_RUN.search(command):
            parse(arguments)
        elif arguments is not None or program in SHELL_TOOLS:
            if self.device and re.match("blastema (run|remd) (?!.*--device)", command):
                command += f" --device {self.device}"
            outcome = subprocess.run(
                command, shell=True, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=600
            )
            self.printed, self.runs = outcome.stdout + outcome.stderr, self.runs + 1
            # One cell is solved on the host, and says so when the test asks for a GPU.
            warns = re.search("warning: (?!the GPU is not used)", outcome.stderr)
            assert outcome.returncode == 0 and not warns, f"{command}\n{self.printed}"
