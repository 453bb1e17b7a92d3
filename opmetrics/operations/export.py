"""Writing the live version and its decision as one self-contained MLflow model."""

import ast
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from opmetrics.decision.decision import Decision, class_columns, context_columns
from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.registry.decisions import find_record
from opmetrics.registry.live_model import download_version, is_stand_in, load_files, pin
from opmetrics.registry.records import Record
from opmetrics.results.phrases import decision_phrase
from opmetrics.serving import exported
from opmetrics.serving.decider import Pinned, answer_types
from opmetrics.serving.estimators import layers, raw_model

_LIBRARIES = ("mlflow", "narwhals", "numpy", "pandas", "pydantic", "scipy")
"""What the code that an export carries imports."""
_OWN_IMPORT = re.compile(r"^( *from )opmetrics\b", re.MULTILINE)
_BARE_NAME = re.compile(r"[\w.-]+")
_providers = cache(metadata.packages_distributions)


def export_model(uri: str, path: str | os.PathLike[str]) -> Path:
    """Write a version and its decision as an ordinary MLflow model, which needs no opmetrics.

    The export is pinned to one entry of the history, so export again after each promotion,
    re-threshold or rollback. It loads with `mlflow.pyfunc.load_model` where opmetrics is not
    installed and no registry can be reached, and its `predict` gives what that of `load_model`
    gives. The export of a stand-in version holds the decision alone, and takes scores.

    Args:
        uri: `models:/NAME@ALIAS` for what is live, or `models:/NAME/VERSION` for a version that
            has been live, with its last decision. The model's own requirements must be installed.
        path: A new or empty folder.

    Returns:
        The folder.

    Raises:
        InputError: The folder is not empty, the URI names nothing that was promoted or adopted, or
            the model cannot be loaded. Nothing is then written.
        ServiceError: MLflow cannot be reached.

    Example:
        >>> import tempfile, mlflow, pandas as pd
        >>> folder = export_model("models:/inspection@champion", tempfile.mkdtemp())
        >>> served = mlflow.pyfunc.load_model(str(folder))
        >>> served.predict(pd.DataFrame({"gap": [0.1, 3.5], "tilt": [0.0, 2.0]}))["alarm"].tolist()
        [False, True]
    """
    folder = Path(path).expanduser()
    _require_empty(folder)
    live, record = find_record(str(uri))
    pinned = pin(live, record)
    with tempfile.TemporaryDirectory(prefix="opmetrics-") as scratch:
        (data := Path(scratch, "served")).mkdir()
        if is_stand_in(live.model, record.version):
            pinned, loaded, files = pinned.model_copy(update={"takes_scores": True}), None, None
        else:
            files = download_version(live.model, record.version, data / exported.MODEL_FOLDER)
            loaded = load_files(files, str(record.decision.model_uri))
        (data / exported.PINNED_FILE).write_text(pinned.to_json(), encoding="utf-8")
        # A name of its own, so that it never shadows an installed opmetrics or another export.
        package = Path(scratch, f"opmetrics_export_{uuid.uuid4().hex[:12]}")
        _copy_code(exported.__name__, package)
        inputs = _input_columns(pinned, loaded)
        description = _description(record, inputs)
        mlflow.pyfunc.save_model(
            whole := Path(scratch, "whole"),
            loader_module=exported.__name__.replace("opmetrics", package.name, 1),
            data_path=str(data),
            code_paths=[str(package)],
            signature=_signature(record.decision, inputs),
            pip_requirements=_requirements(loaded, files),
            metadata=_metadata(record) | {"description": description},
        )
        (whole / "README.md").write_text(description, encoding="utf-8")
        _move_whole(whole, folder)
    return folder


def _signature(decision: Decision, inputs: list[str] | None) -> ModelSignature:
    """The inputs may be of any type, since the scorer types them as the gate did.

    With types, MLflow would refuse whole numbers for a double, any categorical, and a time zone.
    """
    taken = None if inputs is None else Schema([ColSpec(AnyType(), name) for name in inputs])
    given = Schema([ColSpec(kind, name) for name, kind in answer_types(decision).items()])
    return ModelSignature(taken, given)


def _input_columns(pinned: Pinned, loaded: Any) -> list[str] | None:
    """The model's inputs, and what its decision reads beside. None if they have no names."""
    decision = pinned.decision
    if loaded is None:
        own = [*class_columns(decision).values()] or [decision.columns["score"]]
    elif (names := pinned.scorer(loaded).inputs.names) is None:
        return None
    else:  # as the table or the signature spells them, since LightGBM changes a space
        schema = loaded.metadata.get_input_schema()
        signed = schema.input_names() if schema and schema.has_input_names() else []
        spelt = {fold(name): name for name in [*signed, *(pinned.method.inputs or ())]}
        own = [spelt.get(fold(name), name) for name in names]
    taken = {*map(fold, own)}
    return [*own, *(name for name in context_columns(decision) if fold(name) not in taken)]


def _copy_code(module: str, package: Path) -> None:
    """Copy a module of ours into `package`, with each that it imports, under the package's name."""
    root, parts = Path(__file__).parents[1], module.split(".")[1:]
    source, target = (folder.joinpath(*parts).with_suffix(".py") for folder in (root, package))
    if target.exists() or not source.is_file():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    for folder in (package, target.parent):
        (folder / "__init__.py").touch()
    text = source.read_text("utf-8")
    target.write_text(_OWN_IMPORT.sub(rf"\g<1>{package.name}", text), encoding="utf-8")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("opmetrics."):
            for imported in (node.module, *(f"{node.module}.{each.name}" for each in node.names)):
                _copy_code(str(imported), package)


def _requirements(loaded: Any, files: Path | None) -> list[str]:
    """The model's own, with any that it leaves out or leaves open pinned as they are installed."""
    lines = {_key(line): line for line in _stated(files)}
    for name in (*_libraries_of(loaded), *_LIBRARIES):
        if _BARE_NAME.fullmatch(lines.get(_key(name), name)):
            lines[_key(name)] = f"{name}=={metadata.version(name).partition('+')[0]}"
    return list(lines.values())


def _key(line: str) -> str:
    """The package that a requirement names, or else the whole line. A CPU build is the same one."""
    name = re.match(r"(\w[\w.-]*)\s*($|[=<>~!;@\[])", line)
    return re.sub(r"[_.]", "-", name[1].lower()).removesuffix("-cpu") if name else line


def _stated(files: Path | None) -> Iterator[str]:
    if files is not None and (stated := files / "requirements.txt").is_file():
        lines = (line.strip() for line in stated.read_text("utf-8").splitlines())
        for line in (line for line in lines if line and not line.startswith("#")):
            # MLflow writes any constraints to a file beside the requirements.
            yield f"-c {files / line[3:]}" if line.startswith("-c ") else line


def _libraries_of(loaded: Any) -> list[str]:
    """The installed packages that define a model's flavour, and its first and last step."""
    if loaded is None:
        return []
    model = raw_model(loaded)
    parts = [*layers(model, step=0), *layers(model, step=-1)]
    modules = [each.__module__.partition(".")[0] for part in parts for each in type(part).__mro__]
    providers = _providers()
    return [
        providers[m][0]
        for m in (*loaded.metadata.flavors, *modules)
        if m in providers and m != "opmetrics"
    ]


def _metadata(record: Record) -> dict[str, Any]:
    keys = {"model": record.model, "alias": record.alias, "version": record.version}
    return keys | {"record": record.id, "opmetrics": metadata.version("opmetrics")}


def _description(record: Record, inputs: list[str] | None) -> str:
    decision = record.decision
    takes = "The model's features, in the order of training"
    parts = [
        f"# {record.model} v{record.version}",
        f"This is {record.model} v{record.version} with {decision_phrase(decision)}, as it went "
        f"live under @{record.alias} on {record.at:%Y-%m-%d} (run {record.id}). It does not follow "
        "the alias: export again after a promotion, a new threshold or a rollback.",
        f"- Input: {takes if inputs is None else ', '.join(inputs)}.\n"
        f"- Output: {', '.join(answer_types(decision))}.",
    ]
    if (rule := decision.persistence).n > 1:
        entity = decision.columns.get("entity")
        grouped = f'groupBy("{entity}")' if entity else "groupBy()"
        parts.append(
            f"A row alarms when {rule.k} of the last {rule.n} rows of its series reach the "
            "threshold, and the model sees only the rows of one call. So each call must hold whole "
            f"series. Do not use spark_udf, which cuts them: use {grouped}.applyInPandas."
        )
    if (queue := decision.queue) is not None:
        parts.append(
            f"The model ranks only the rows of one call, so each call must hold whole periods: all "
            f"the rows of a {queue.period}, in {queue.timezone}. Otherwise the queue overflows. Do "
            "not use spark_udf, which cuts them: group by the period, and use applyInPandas."
        )
    return "\n\n".join(parts) + "\n"


def _require_empty(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder}: is not an empty folder. Name a new one for the export.")


def _move_whole(whole: Path, folder: Path) -> None:
    """Copy a finished export into place, with MLmodel last. A failure leaves nothing."""
    _require_empty(folder)
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as partial:
            copy = shutil.copytree(whole, Path(partial, "copy"))
            for each in sorted(copy.iterdir(), key=lambda path: path.name == "MLmodel"):
                each.rename(folder / each.name)
    except OSError as error:
        if not existed:
            shutil.rmtree(folder, ignore_errors=True)
        raise InputError(f"{folder}: cannot write the export ({error}).") from None
