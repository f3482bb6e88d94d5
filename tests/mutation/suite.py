"""Runs the unit tests against a mutant, the quickest first, until one fails."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from .mutants import Mutant

# A mutant that allocates for ever must not take the machine with it.
MEMORY_LIMIT = 2 << 30


@dataclass(frozen=True)
class Test:
    name: str
    seconds: float
    reaches: frozenset[int]


class Suite:
    def __init__(self, executable: Path, directory: Path, pool: Executor) -> None:
        """Runs each test with no mutant, to time it and to see which mutants it reaches."""
        self.executable, self.directory = executable, directory
        listed = subprocess.check_output([executable, "--list"], text=True)
        names = re.findall(r"(?m)^(\S+): test$", listed)
        tests = pool.map(self._survey, names)
        self.tests = sorted(tests, key=lambda test: test.seconds)

    def catches(self, executable: Path, mutant: Mutant) -> bool:
        """Whether a test fails or hangs."""
        tests = [test for test in self.tests if not mutant.body or mutant.number in test.reaches]
        # A mutant is most often caught by the tests of its own module.
        module = Path(mutant.file).parts[1]
        tests.sort(key=lambda test: not test.name.startswith(module))
        for test in tests:
            # Only if it passes without the mutant and then fails again is the mutant the cause.
            if self._fails(executable, test, mutant):
                if self._fails(executable, self._survey(test.name), mutant):
                    return True
                print(f"{test.name} has failed only once with {mutant.name}", file=sys.stderr)
        return False

    def _fails(self, executable: Path, test: Test, mutant: Mutant) -> bool:
        environment = os.environ | {"HSP_MUTANT": str(mutant.number)}
        try:
            result = self._run(executable, test.name, environment, 3 + 5 * test.seconds)
        except subprocess.TimeoutExpired:
            return True
        return result.returncode != 0

    def _survey(self, name: str) -> Test:
        started = time.monotonic()
        result = self._run(self.executable, name, dict(os.environ), None)
        if result.returncode:
            raise SystemExit(f"{name} fails with no mutant:\n{result.stdout.decode()}")
        reached = frozenset(map(int, re.findall(rb"(?m)^reached (\d+)$", result.stderr)))
        return Test(name, time.monotonic() - started, reached)

    def _run(
        self, executable: Path, name: str, environment: dict[str, str], timeout: float | None
    ) -> subprocess.CompletedProcess[bytes]:
        command = ["prlimit", f"--data={MEMORY_LIMIT}", "--core=0", executable, "--exact", name]
        return subprocess.run(
            command, cwd=self.directory, env=environment, capture_output=True, timeout=timeout
        )
