"""Take the manual's screenshots: `python -m docs.pictures`. It needs Chromium.

It runs the demo, and then the tutorial against real MLflow and Prefect servers on loopback.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tests.support.browser import FLAGS
from tests.support.servers import BIN, answers, free_port, running, serving_mlflow

DOCS = Path(__file__).parent
CLOSE_THE_ASSISTANT = "[data-component-id='mlflow.assistant.chat_panel.close']"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


def photograph(page: Page, name: str, url: str, text: str, size: tuple[int, int]) -> None:
    """Save the top of a page, once it shows `text`."""
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(url)
    page.get_by_text(text).first.wait_for()
    page.wait_for_timeout(3000)  # for the rest of a web application to be drawn
    for button in page.locator(CLOSE_THE_ASSISTANT).all():
        button.click()
        page.wait_for_timeout(1000)
    page.screenshot(path=DOCS / "images" / f"{name}.png")


def main(folder: Path) -> None:
    os.environ.update(NO_TELEMETRY, PREFECT_HOME=str(folder / "prefect"))
    subprocess.run([BIN / "opmetrics", "demo", folder / "demo"], check=True)
    port = free_port()
    prefect = f"http://127.0.0.1:{port}"
    start = [BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    os.environ["PREFECT_API_URL"] = os.environ["PREFECT_UI_API_URL"] = f"{prefect}/api"
    with (
        serving_mlflow(folder, "--workers", 1) as mlflow,
        running(start, folder / "prefect.log", ready=lambda: answers(f"{prefect}/api/health")),
        chdir(folder),
    ):
        os.environ["MLFLOW_TRACKING_URI"] = mlflow
        from tests.support import manual  # Prefect reads its settings when it is imported

        manual.run(DOCS / "tutorial.md")
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page()
            blocked, promoted = folder / "demo/reports/v2.html", folder / "report.html"
            model = f"{mlflow}/#/models/diamonds?workflowType=machine_learning"
            photograph(page, "report", blocked.as_uri(), "BLOCK", (1100, 490))
            photograph(page, "tutorial-report", promoted.as_uri(), "PROMOTE", (1100, 490))
            photograph(page, "tutorial-mlflow", model, "Open the live report", (1100, 370))
            photograph(page, "tutorial-prefect", f"{prefect}/v2/runs", "diamonds v4", (1300, 940))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
