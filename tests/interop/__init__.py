"""HSP against programs that others wrote: `.ci/python -m pytest tests/interop`."""
