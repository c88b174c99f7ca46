"""A clock step moves every time that the engine holds, wherever that is."""

import ast
import re
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from airsill import Reading
from airsill.engine import clock_step
from released.busy import CUT_S, START

INTERVAL_S = 60
# Nothing that is measured or counted comes near these.
TIMES = (1e9, 3e9)
# Stamps in doubt are what a sensor said, and its next ones are compared with them.
AS_SENT = re.compile(
    r"\.(suspect|behind\.stamp|repeat\.stamp|quarantined\.time|held\.\d+\.(1|0\.time))$"
)
# Worked out again when needed, apart from finished periods, which no longer fit the calendar.
DROPPED = re.compile(r"\.(_last_stats|_present|_demanding\.(_time|_rule)|_next_close|finished)\b")
ON_THE_GRID = re.compile(r"\.(closed|measured|revisable|floor|grid\.start|since\.\w+)$")


def check_step(rig, contents, step_s):
    def times():
        held = contents(rig.engine).items()
        return {
            path: value
            for path, value in held
            if isinstance(value, float) and TIMES[0] < value < TIMES[1]
            if "._records." not in path and ".probe." not in path
        }

    rig.engine.status()
    before = times()
    last_seen = rig.view.last_seen
    rig.step_clock(step_s)
    assert rig.view.last_seen == last_seen + step_s
    rig.engine.add(Reading("bus", "probe", rig.now, {"rh": 40}), rig.now)
    after = times()
    for path, time in before.items():
        if DROPPED.search(path):
            assert path not in after
        elif AS_SENT.search(path):
            assert after[path] == time, path
        else:
            assert abs(after[path] - time - step_s) <= INTERVAL_S / 2, path
        if ON_THE_GRID.search(path):
            assert after[path] % INTERVAL_S == 0, path
    assert after["._devices.bus._queue.clock.latest"] == pytest.approx(rig.now, abs=1e-3)
    assert after["._devices.bus._monitor.state.closed"] > START + step_s

    # The step is over: nothing moves a second time, and a repeated time gets a new episode id.
    state = rig.engine.take_snapshots()["bus"]
    assert not rig.engine._devices["bus"]._queue.wrong_clocks
    assert (state.queue.step_s, state.monitor.setbacks) == (0, step_s < 0)


@settings(derandomize=True, deadline=None, max_examples=15, phases=[Phase.generate])
@given(
    end_s=st.integers(1300, CUT_S),
    size_s=st.floats(2 * INTERVAL_S, 3e8),
    sign=st.sampled_from([1, -1]),
)
def test_a_step_moves_every_time_that_the_engine_holds(busy_rig, contents, end_s, size_s, sign):
    check_step(busy_rig(end_s), contents, sign * size_s)


def replacements(tree):
    """Each field that the module's source changes, with the call that changes it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "replace":
            yield from ((node, keyword) for keyword in node.keywords)


SOURCE = Path(clock_step.__file__).read_text()
PARTS = [f"{ast.unparse(call.args[0])}.{one.arg}" for call, one in replacements(ast.parse(SOURCE))]


@pytest.mark.parametrize("part", range(len(PARTS)), ids=PARTS)
def test_leaving_out_any_part_of_the_step_is_noticed(busy_rig, contents, monkeypatch, part):
    tree, faulty = ast.parse(SOURCE), {}
    call, keyword = list(replacements(tree))[part]
    call.keywords.remove(keyword)
    exec(compile(tree, "faulty", "exec"), faulty)
    rig = busy_rig()
    for name in ("move_arrivals", "move_past"):
        monkeypatch.setattr(clock_step, name, faulty[name])
    with pytest.raises((AssertionError, KeyError)):
        check_step(rig, contents, -7200.0)


def test_the_step_that_the_faulty_ones_are_given_passes_whole(busy_rig, contents):
    check_step(busy_rig(), contents, -7200.0)
