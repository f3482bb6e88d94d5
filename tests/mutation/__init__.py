"""Mutation testing with one build: `.ci/mutants --help`."""
