"""The cost of HSP beside other pollers: `.ci/python -m tests.bench --help`."""
