"""Executes a notebook with papermill, and keeps a masked copy with its HTML however it ends."""

# mypy: disable-error-code="import-untyped, no-untyped-call"

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import find_kernel_specs
from nbconvert import HTMLExporter
from papermill.iorw import papermill_io
from papermill.translators import PythonTranslator
from traitlets.config import Config

from piply.supervisor.masking import mask
from piply.tasks.artifacts import claim
from piply.tasks.clients.entry import masked_tree
from piply.tasks.launch import install_command

_KERNEL = "piply-task"
_OUTPUT = "piply-masked://copy.ipynb"


def perform(
    path: str, parameters: dict[str, Any], python: str, kernel: str | None, keep_as: str, hidden: list[str]
) -> dict[str, str]:
    # papermill writes each parameter into a cell, as a Python literal.
    hidden = [*hidden, *(PythonTranslator.translate_str(secret)[1:-1] for secret in hidden)]
    notebook = _read(path)
    kernelspec = notebook.metadata.get("kernelspec", {})
    language = kernelspec.get("language") or notebook.metadata.get("language_info", {}).get("name", "python")
    kernel = kernel or (_KERNEL if language == "python" else kernelspec.get("name"))
    if kernel != _KERNEL and str(kernel).lower() not in find_kernel_specs():
        raise SystemExit(f"no Jupyter kernel is named '{kernel}'. See `jupyter kernelspec list`.")
    copy = _MaskedCopy(claim(Path(keep_as)), hidden)
    papermill_io.register(_OUTPUT, copy)
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("the notebook was stopped"))
    try:
        with _kernel(kernel, python) as config:
            papermill.execute_notebook(
                notebook,
                _OUTPUT,
                parameters,
                kernel_name=kernel,
                config=config,
                language=language,
                progress_bar=False,
                log_output=True,
                stdout_file=sys.stdout,
            )
    except papermill.PapermillExecutionError as error:
        print(*error.traceback, sep="\n", file=sys.stderr)
        message = f"cell In [{error.exec_count}] raised {error.ename}: {mask(error.evalue, hidden)}"
        raise SystemExit(message.partition("\n")[0]) from None
    except RuntimeError as error:
        raise SystemExit(_kernel_failure(error, python if kernel == _KERNEL else None)) from None
    finally:
        page = copy.finish()
    return {"notebook": str(copy.path), "html": str(page)}


def _read(path: str) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise SystemExit(f"{path} is not a Jupyter notebook.") from None


@contextmanager
def _kernel(name: str | None, python: str) -> Iterator[Config]:
    """Offer the task's interpreter as a kernel, whatever kernel the notebook was written with."""
    # Without the last option, IPython would save the parameters in the user's history.
    argv = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--HistoryManager.enabled=False"]
    with tempfile.TemporaryDirectory(prefix="piply-kernel-") as folder:
        spec = Path(folder, "kernels", _KERNEL, "kernel.json")
        spec.parent.mkdir(parents=True)
        spec.write_text(json.dumps({"argv": argv, "display_name": "piply", "language": "python"}))
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("JUPYTER_PATH")]))
        # Sockets in a private folder, in place of ports that any user could reach or take first.
        sockets = {"transport": "ipc", "ip": f"{folder}/socket"} if name == _KERNEL else {}
        yield Config(KernelManager=sockets)


def _kernel_failure(error: RuntimeError, python: str | None) -> str:
    if python and subprocess.run([python, "-c", "import ipykernel"], capture_output=True).returncode:
        command = install_command(python, "ipykernel")
        return f"ipykernel is missing. Add it to the task's `requirements`, or run: {command}"
    return f"the notebook's kernel failed: {error}"


class _MaskedCopy:
    """A papermill output handler. It is given the notebook before and after every cell."""

    def __init__(self, path: Path, hidden: list[str]) -> None:
        self.path = path
        self._hidden = hidden
        self._latest = nbformat.v4.new_notebook()

    def pretty_path(self, _: str) -> str:
        return str(self.path)

    def write(self, text: str, _: str) -> None:
        notebook = nbformat.v4.reads(text)
        for cell in notebook.cells:
            if "outputs" in cell:
                cell.outputs = _joined_streams(cell.outputs)
        self._latest = nbformat.from_dict(masked_tree(notebook, self._hidden))
        self.path.write_text(nbformat.v4.writes(self._latest), encoding="utf-8")

    def finish(self) -> Path:
        page = self.path.with_suffix(".html")
        html, _ = HTMLExporter().from_notebook_node(self._latest, {"metadata": {"name": self.path.stem}})
        page.write_text(html, encoding="utf-8")
        return page


def _joined_streams(outputs: list[Any]) -> list[Any]:
    """A secret that was printed in two writes is whole again."""
    joined: list[Any] = []
    for output in outputs:
        if output.output_type == "stream" and joined and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined
