"""A sweep's link, followed in a real browser."""

from sweepkit.config.load import load
from sweepkit.engine.runner import TrialRunner
from sweepkit.search.run import run_study
from tests.deploy.servers import browsing, needs_browser, serving
from tests.support import TINY, command

RATES = (1e-9, 0.004, 0.005, 1e30)


def sweep_without_ray(photos):
    config = load(
        "classify", [f"data.source={photos}", *TINY, f"sweep.space={{train.lr: {list(RATES)}}}"]
    )

    def run_trials(config, study, workspace):
        for rate in RATES:
            trial = study.add({"train.lr": rate})
            runner = TrialRunner(
                workspace, config.with_values(trial.params), study.trial_folder(trial)
            )
            while trial.status == "running":
                study.record(trial, runner.advance())

    return run_study("sweep", config, [config], run_trials)


@needs_browser
def test_link_leads_to_the_trials_their_charts_the_report_and_the_model(tracked_home, photos):
    result = sweep_without_ray(photos)
    with serving(command("ui"), cwd=tracked_home) as (url, _), browsing(url) as (page, refused):
        page.goto(result.link.replace("http://127.0.0.1:5000", url))
        for name in ("best_val_accuracy", "train.lr"):
            page.get_by_role("columnheader").filter(has_text=name).first.wait_for()
        page.get_by_role("link", name="#4").wait_for()
        names = page.get_by_role("link", name="lr=").all_inner_texts()
        assert names[2:] == ["#1 lr=1e-09", "#4 lr=1e+30"]

        page.goto(f"{page.url}&compareRunsMode=CHART")
        page.locator(".parcoords .dimension").filter(has_text="train.lr").wait_for()
        page.locator(".js-plotly-plot").first.locator(".trace.scatter").nth(2).wait_for(
            state="attached"
        )

        page.goto(f"{url}/#/experiments/1/runs/{result.run_id}/artifacts/report.html")
        rows = page.frame_locator("iframe").locator("#trials tr")
        rows.nth(4).wait_for()
        verdicts = zip(
            rows.all_inner_texts()[1:], ("winner", "within noise", "worse", "failed"), strict=True
        )
        assert all(word in row for row, word in verdicts)

        page.goto(f"{url}/#/models/classify-photos")
        page.get_by_text("@ best").wait_for()
    assert not refused
