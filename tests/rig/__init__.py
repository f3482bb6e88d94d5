"""What surrounds HSP in the interoperability tests, the acceptance tests and the benchmark."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
KIB = 1024
MIB = 1024 * KIB
