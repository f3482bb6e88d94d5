"""Builds the unit tests from a mutated copy of the project."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .mutants import ROOT, Mutant, original, weave


class Copy:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        shutil.rmtree(directory, ignore_errors=True)
        ignored = shutil.ignore_patterns("target", ".git")
        # With new file times, or cargo could take an earlier copy's build for this one's.
        shutil.copytree(ROOT, directory, ignore=ignored, copy_function=shutil.copy)
        shutil.copy(Path(__file__).with_name("switch.rs"), directory / "src/mutant.rs")
        library = directory / "src/lib.rs"
        library.write_text(f"#![allow(warnings)]\n{library.read_text()}mod mutant;\n")

    def build_all(self, mutants: list[Mutant]) -> tuple[Path, list[Mutant]]:
        """One executable with every mutant that compiles, and those mutants."""
        while True:
            sources, owners = {}, {}
            for file in {mutant.file for mutant in mutants}:
                own = [mutant for mutant in mutants if mutant.file == file]
                sources[file], owners[file] = weave(original(file), own)
            executable, errors = self._build(sources, opt_level=1)
            if executable:
                return executable, mutants
            broken = {owners.get(file, {}).get(line) for file, line in _places(errors)} - {None}
            if not broken:
                raise SystemExit("".join(error["rendered"] for error in errors) or "cargo failed")
            mutants = [mutant for mutant in mutants if mutant not in broken]

    def build_one(self, mutant: Mutant) -> Path | None:
        """`None` if the mutant does not compile."""
        source = original(mutant.file)
        sources = {mutant.file: mutant.apply(source, range(len(source)))}
        executable, errors = self._build(sources, opt_level=0)
        if not executable and not errors:
            raise SystemExit("cargo failed")
        return executable

    def _build(self, sources: dict[str, str], opt_level: int) -> tuple[Path | None, list[dict]]:
        for file, source in sources.items():
            (self.directory / file).write_text(source)
        command = ["cargo", "test", "--lib", "--no-run", "--message-format=json"]
        # Its own settings also keep this build from replacing the project's.
        for setting in ("debug=false", f"opt-level={opt_level}"):
            command += ["--config", f"profile.dev.package.hsp.{setting}"]
        output = subprocess.run(command, cwd=self.directory, capture_output=True, text=True).stdout
        for file in sources:
            (self.directory / file).write_text(original(file))
        events = [json.loads(line) for line in output.splitlines()]
        messages = [event["message"] for event in events if "message" in event]
        built = (Path(event["executable"]) for event in events if event.get("executable"))
        return next(built, None), [message for message in messages if message["level"] == "error"]


def _places(errors: list[dict]) -> Iterator[tuple[str, int]]:
    for span in (span for error in errors for span in error["spans"] if span["is_primary"]):
        while span["expansion"]:
            span = span["expansion"]["span"]
        yield span["file_name"], span["line_start"]
