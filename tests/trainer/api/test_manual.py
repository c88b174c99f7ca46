import re
from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs/reference/python.md"


def test_the_analysis_runs_as_written_and_shows_what_the_page_says(tmp_path, monkeypatch):
    text = MANUAL.read_text(encoding="utf-8")
    section = text.split("\n## Files and DataFrames\n")[1].split("\n## ")[0]
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(block, names)
    alerts = names["found"].alerts
    assert set(alerts.query("quantity == 'co'")["device"]) == {"bus-2"}
    assert list(names["forecast"])[:4] == ["time", "predicted", "lower", "upper"]
    assert 0 < names["scores"]["mae"] < names["both"]["co2"].std()
