"""Train, register and gate three versions, and then see what production paid."""

import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import mlflow
import mlflow.sklearn
import pandas as pd
from mlflow import MlflowClient
from rich.console import Console
from sklearn.pipeline import Pipeline

from opmetrics import flows
from opmetrics.cli.demo.line import GATED, RETHRESHOLDED, SENSORS, run_the_line, simulate, train
from opmetrics.clients.prefect_server import prefect_server
from opmetrics.registry.records import recorded_at
from opmetrics.report import summary
from opmetrics.report.actuals import show_actuals, timeline_html
from opmetrics.report.html import write_page, write_report
from opmetrics.report.terminal import show_verdict
from opmetrics.report.text import WIDTH, plain
from opmetrics.results.result import Result

POLICY = """\
# A simulated inspection line.
model: inspection
predictions: predictions/v{version}.parquet
columns: {id: part_id, label: defective, score: p_defect, time: inspected}
costs:
  false_positive: 50     # a good part is pulled and checked by hand
  false_negative: 450    # a defective part reaches the customer
cost_unit: USD
volume: 10000 per week
gate:
  slices: [shift]
watch:
  recent: production/v{version}
"""

_CHAPTERS = {
    1: "A first model, on an old camera and a microphone",
    2: "A sharp new camera replaces both sensors",
    3: "The new camera, with the microphone back",
}


def tell(folder: Path) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, WIDTH)
    console.print(
        "This inspection line is simulated; the models, and the gate, are real. Of 10,000 parts a "
        "week 2% are defective. A false alarm costs 50 USD, and a miss 450."
    )
    policy = folder / "policy.yaml"
    policy.write_text(POLICY, encoding="utf-8")
    (folder / "predictions").mkdir()
    (reports := folder / "reports").mkdir()
    training, held_out = simulate(60_000, seed=1), simulate(120_000, seed=2)
    held_out["inspected"] = pd.date_range(end="2024-12-31", periods=len(held_out), freq="min")
    promoted = {}
    with ExitStack() as stack:
        with console.status("Starting MLflow and an embedded Prefect server"):
            MlflowClient().create_registered_model("inspection")
            stack.enter_context(prefect_server())
        for version, chapter in _CHAPTERS.items():
            console.print()
            console.rule(f"v{version}: {chapter}")
            with console.status(f"Training and judging v{version}"), recorded_at(GATED[version]):
                model = _retrain(version, training, held_out, folder)
                result = _gate(policy, version)
            if result.action == "promoted":
                promoted[version] = model
            show_verdict(result, console)
            write_report(result, reports / f"v{version}.html")
            if lesson := _lesson(result):
                console.print()
                console.print(lesson, style="bold")
        console.print()
        console.rule("A new contract: a miss now costs 1,800")
        policy.write_text(POLICY.replace("450 ", "1800"), encoding="utf-8")
        with console.status("Re-deriving the threshold"), recorded_at(RETHRESHOLDED):
            rethresholded = flows.rethreshold(policy)
        assert rethresholded is not None
        show_verdict(rethresholded, console)
        write_report(rethresholded, reports / "rethreshold.html")
        console.print()
        console.rule("Seven simulated months: in June, dust muffles the microphone")
        with console.status("Pricing production's rows"):
            run_the_line(promoted, folder / "production")
            actuals = flows.actuals(policy)
        show_actuals(actuals, console)
        write_page(timeline_html(actuals), reports / "timeline.html")
    console.print("\nEach step has a report. Open one in a browser:\n")
    for report in sorted(reports.iterdir(), key=lambda path: path.stat().st_mtime):
        console.print(plain(f"  {report}"), soft_wrap=True)
    console.print("\nOpen MLflow on the result, at http://127.0.0.1:5000:\n")
    console.print(plain(_ui_command()), soft_wrap=True)


def _retrain(
    version: int, training: pd.DataFrame, held_out: pd.DataFrame, folder: Path
) -> Pipeline:
    model = train(version, training)
    mlflow.set_experiment("inspection-training")
    with mlflow.start_run(run_name=f"train v{version}"):
        logged = mlflow.sklearn.log_model(
            model,
            name="model",
            pyfunc_predict_fn="predict_proba",
            serialization_format="cloudpickle",
            pip_requirements=["scikit-learn"],
        )
    MlflowClient().create_model_version("inspection", logged.model_uri, model_id=logged.model_id)
    scored = held_out.assign(p_defect=model.predict_proba(held_out[SENSORS])[:, 1])
    scored.drop(columns=SENSORS).to_parquet(folder / "predictions" / f"v{version}.parquet")
    return model


def _gate(policy: Path, version: int) -> Result:
    try:
        result = flows.gate(policy, version)
    except flows.RefusalError as refusal:
        return refusal.result
    assert result is not None
    return result


def _lesson(result: Result) -> str | None:
    """A sentence for when a gate on F1 would have promoted a model that this gate blocked."""
    if result.champion is None or result.verdict != "block":
        return None
    challenger_f1 = result.challenger.metrics["f1"] or 0
    champion_f1 = result.champion.metrics["f1"] or 0
    if challenger_f1 <= champion_f1 or result.comparison is None:
        return None
    extra = summary.money_of(result)(result.comparison.difference)
    return (
        f"A gate on F1 ({challenger_f1:.2f} against {champion_f1:.2f}) would have shipped it, "
        f"for {extra}."
    )


def _ui_command() -> str:
    program = Path(sys.executable).with_name("mlflow")
    launch = [str(program)] if program.exists() else [sys.executable, "-m", "mlflow"]
    return shlex.join([*launch, "ui", "--backend-store-uri", mlflow.get_tracking_uri()])
