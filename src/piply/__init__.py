"""piply: a Kubernetes-style reconciler for data pipelines.

The names in `__all__` are the Python API. Each is imported on first use, so this module costs nothing.
"""

__version__ = "1.0.0"

__all__ = [
    "Client",
    "ConflictError",
    "InputError",
    "ManifestError",
    "NotFoundError",
    "Pipeline",
    "PiplyError",
    "Plot",
    "Report",
    "RunFailedError",
    "StateError",
    "Step",
    "Task",
    "TaskReport",
    "TaskStatus",
    "load",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from piply.errors import (
        ConflictError,
        InputError,
        ManifestError,
        NotFoundError,
        PiplyError,
        RunFailedError,
        StateError,
    )
    from piply.sdk.client import Client
    from piply.sdk.pipeline import Pipeline, load
    from piply.sdk.report import Plot, Report, Step, TaskReport, TaskStatus
    from piply.sdk.task import Task
else:
    _MODULES = {"Client": "client", "Pipeline": "pipeline", "load": "pipeline", "Task": "task"}

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'piply' has no attribute '{name}'")
        from importlib import import_module

        module = "errors" if name.endswith("Error") else f"sdk.{_MODULES.get(name, 'report')}"
        globals()[name] = found = getattr(import_module(f"piply.{module}"), name)
        return found

    def __dir__():
        return [*__all__, "__version__"]
