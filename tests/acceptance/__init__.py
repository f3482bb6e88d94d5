"""HSP's promises at full size, with default settings: `.ci/python -m pytest tests/acceptance`.

These take about 100 minutes and are not part of CI. Each test prints what it measured. Several may
run at once, in separate pytest processes.
"""
