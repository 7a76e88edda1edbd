"""The Python API. `piply/__init__.py` lists its public names, and all else here may change."""
