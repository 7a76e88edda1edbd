"""The rows. To add one, put a module here with `ROWS = {name: function}`.

The function takes a `Bench` and yields `Line`s. A line's name says whether the state was fresh (an empty
folder for each sample) or warm (kept between samples); that is always the same for every tool in it.
"""

import importlib
import pkgutil


def discover():
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return {name: row for module in modules for name, row in module.ROWS.items()}
