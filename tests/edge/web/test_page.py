import math
import re
import signal
import time
from datetime import UTC, datetime
from functools import partial

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from airsill.agent.status import read_status
from airsill.commands import upkeep
from airsill_trainer.datasets.reader import read_recordings
from airsill_trainer.jobs import install
from airsill_trainer.jobs.train import train_model
from airsill_trainer.training.options import Method, TrainingOptions
from servers import until

T0 = datetime(2013, 3, 1, 6, tzinfo=UTC).timestamp()
END_S = 7200
HOSTILE = [
    '<img src=x onerror="document.title=1">',
    "'\"&amp;=%41 ${x}",
    "__proto__",
    "W" * 64,
    "حافلة 🚌",
]
LONG_NAME = ("Автобусный парк, маршрут сорок " * 9)[:249] + "都営\u3000バス🚌"
PACK = """
[[limits]]
quantity = "co2"
window = "1h"
value = 2500
unit = "ppm"
advice = "Open the <b>roof</b> hatch."

[[limits]]
quantity = "no2"
window = "15min"
value = 200
unit = "ug/m3"
"""
# The agent itself never looks there.
ROLLOUT = '[rollout]\nrepository = "/srv/fleet.git"\nsigners = ["ssh-ed25519 AAAAC3"]'
# Everything on the page that is drawn in a colour with more green than red or blue.
GREEN = """() => [...document.body.querySelectorAll("*")].filter((element) => {
  const style = getComputedStyle(element);
  return [style.color, style.backgroundColor, style.stroke].some((colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g)?.map(Number) ?? [];
    return g > r && g > b;
  });
}).map((element) => element.closest("li, a, .standing")?.innerText)"""


def series(device, sensor, times, **values):
    """A value may be a function of the time."""
    for at in times:
        row = {name: value(at) if callable(value) else value for name, value in values.items()}
        yield f"sensors/{device}/{sensor}", {"time": T0 + at, "duration": 60} | row


def near(level):
    """Wavers as a working sensor does, by nothing on average."""
    return lambda at: level + (1 if at % 120 else -1) * level / 1e4


def minutes(start=0, end=END_S):
    return range(start, end, 60)


def in_order(*streams):
    return sorted((m for stream in streams for m in stream), key=lambda m: m[1]["time"])


def plume_ppb(at):
    """The limit is 104.6 ppb. From 15:00 its 15-minute mean is above that after 9 minutes."""
    return 170 if 3600 <= at < 5400 else 20


def settle(site):
    """Let the agent judge all that it has and store its status, and then stop its clock."""

    def is_judged():
        stored = read_status(site.config.parent / "state").status
        closed = (view.time > max(one.last for one in view.sensors) for view in stored.devices)
        received = stored.ledger["received"] == site.agent.status.ledger["received"]
        return (
            stored.devices
            and all(view.time for view in stored.devices)
            and all(closed)
            and received
        )

    site.until(is_judged)
    site.clock.pause()


def tick(page):
    """Have the page ask the agent now."""
    page.clock.fast_forward(5000)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    path = tmp_path_factory.mktemp("pack") / "depot.toml"
    path.write_text(PACK)
    return f'guidelines = ["{path}"]'


@pytest.fixture(scope="module")
def site(start_timed_site, pack):
    """A replay of two hours in 2013."""
    with start_timed_site(f'{pack}\ntimezone = "Asia/Shanghai"') as site:
        with_gap = [*minutes(end=1800), *minutes(3600)]
        # It stands from 14:10 to 14:20, and otherwise goes north at 5.6 m/s.
        north = {"lat": lambda at: 39.9 + (at - min(max(at - 600, 0), 600)) * 5e-5, "lon": 116.4}
        site.send(
            in_order(
                series("crowded", "gas", minutes(), co2=near(3000), passengers=60),
                series("crowded", "no2", with_gap, no2=lambda at: near(20 + 30 * (at > 1800))(at)),
                series("crowded", "gps", minutes(), **north),
                series("plume", "gps", minutes(), **north),
                series("plume", "no2", minutes(), no2=lambda at: near(plume_ppb(at))(at)),
                series("half-dead", "gas", minutes(end=3600), co2=near(600)),
                series("half-dead", "pm", minutes(), pm25=near(8)),
                series(LONG_NAME, "gas", minutes(6600), co2=near(600)),
                series("new", "gas", minutes(6600), co2=near(600)),
                series("stuffy", "gas", minutes(6600), co2=near(2600)),
                *(series(name, name, minutes(), co2=near(700)) for name in HOSTILE),
            )
        )
        settle(site)
        yield site


def limit_row(page, text):
    return page.locator(".limit", has_text=text)


def test_the_worst_device_opens_by_keyboard_with_its_alert_and_what_to_do(site, visit):
    page = visit(site)
    page.get_by_role("link", name="Needs attention").first.focus()
    while not page.locator(".device:focus").count():
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("crowded")
    expect(page.locator("h1")).to_be_focused()
    expect(page.locator(".standing h2")).to_have_text("Over a limit")
    expect(page.locator(".standing")).to_contain_text("What to do: Open the <b>roof</b> hatch.")
    expect(limit_row(page, "CO2")).to_contain_text("3,000 of 2,500 ppmExceeded")
    # 60 people at 0.0044 L/s in 55 m³ add 17,280 ppm an hour, over an excess of 2,575 ppm.
    expect(page.locator(".ventilation")).to_contain_text("6.7air changes an hour")


def test_a_limit_is_shown_in_its_own_unit(site, visit):
    page = visit(site, device="crowded", quantity="no2")
    # 50 ppb × 46.006 g/mol ÷ 24.055 L/mol
    expect(limit_row(page, "NO2")).to_contain_text("100% measured95.6 of 200 µg/m³")
    expect(page.locator(".tile", has_text="NO2")).to_contain_text("95.6µg/m³")
    zero, limit, level = (
        page.locator(selector).evaluate_all("(all) => all.map((e) => e.getBBox().y)")
        for selector in ("path.grid", "path.threshold", "path.mean")
    )
    assert (zero[0] - level[-1]) / (zero[0] - limit[0]) == pytest.approx(95.6 / 200, abs=0.01)


def test_a_replay_is_plotted_on_its_own_time_with_its_gap(site, visit):
    page = visit(site, device="crowded")
    page.locator(".tile", has_text="NO2").click()
    expect(page.locator(".top")).to_contain_text("1 Mar 2013")
    expect(page.locator(".plot path.mean")).to_have_count(2)
    ticks = page.locator(".plot text").evaluate_all(
        "(all) => Object.fromEntries(all.map((e) => [e.textContent, +e.getAttribute('x')]))"
    )
    # The first gap is before the replay. On a slow machine a third follows it, in silence.
    gap = page.locator("rect.gap").nth(1)
    left, width = (float(gap.get_attribute(name)) for name in ("x", "width"))
    assert (left, left + width) == pytest.approx((ticks["14:30"], ticks["15:00"]), abs=3)
    gap.hover(force=True)
    expect(page.locator(".plot output")).to_contain_text("no data")
    page.get_by_role("link", name="1h", exact=True).click()
    expect(page.locator(".plot path.mean")).to_have_count(1)


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_route_shows_where_the_limit_was_passed_and_where_the_bus_stood(site, visit):
    page = visit(site, device="plume")
    route = page.locator(".route")
    expect(route).to_contain_text("NO2 against the 15min mean limit, 200 µg/m³")
    top, height = route.locator("path.low").evaluate("(e) => [e.getBBox().y, e.getBBox().height]")

    def minute_at(y):
        """Of the 109 minutes of driving, ten were before the stop."""
        return 10 + (top + height - y) / height * 109

    over = route.locator("path.over").evaluate("(e) => [e.getBBox().y, e.getBBox().height]")
    assert (minute_at(sum(over)), minute_at(over[0])) == pytest.approx((60, 90), abs=2)
    mark = route.locator("g.mark").evaluate("(e) => e.transform.baseVal[0].matrix.f")
    assert minute_at(mark) == pytest.approx(69, abs=2)
    expect(route.locator("text.alarm")).to_have_text("15:08")
    expect(route.locator("text.time", has_text="14:30")).to_be_visible()
    expect(route.locator("circle.stop")).to_have_text("Stood 11 min from 14:10")


def test_clean_air_is_not_red_on_the_route_and_a_gap_is_not_clean(site, visit):
    page = visit(site, device="crowded", quantity="no2")
    kinds = page.locator("path.leg").evaluate_all("(all) => all.map((e) => e.classList[1])")
    assert kinds == ["unmeasured", "low"]


def test_the_plot_and_the_route_point_at_the_same_moment(site, visit):
    page = visit(site, device="plume")
    mark, reading = middle(page.locator("g.mark")), page.locator("output")
    alert = page.locator("rect.episode").bounding_box()
    page.mouse.move(alert["x"], alert["y"] + 50)
    assert middle(page.locator("circle.pointer")) == pytest.approx(mark, abs=4)
    page.mouse.move(*middle(page.locator("circle.stop").first))
    expect(reading).to_contain_text(re.compile(r"14:[12]\d: mean 38.[23]"))
    page.mouse.move(0, 0)
    expect(reading).to_be_empty()
    page.locator(".plot svg").press("Home")
    for _ in range(17):
        page.keyboard.press("PageDown")
    expect(reading).to_contain_text("mean 325")
    expect(page.locator("circle.pointer")).to_be_visible()


def test_a_dead_sensor_is_not_green(site, visit):
    page = visit(site, device="half-dead")
    expect(page.locator(".tile", has_text="CO2")).to_contain_text("–ppmNo data")
    expect(page.locator(".standing")).to_contain_text("The CO2 sensor sends no usable readings")
    assert not [text for text in page.evaluate(GREEN) if text]
    page.get_by_role("link", name="Details").click()
    expect(page.locator(".sensors li", has_text="gas")).to_contain_text("Silent")


def test_a_short_record_is_on_track_only_while_it_is_under_the_limit(site, visit):
    page = visit(site, device="new")
    expect(limit_row(page, "CO2")).to_contain_text(re.compile(r"1\d% measured.*not yet full"))
    expect(page.locator(".standing")).to_have_text("Fine so farUnder every limit so far")
    assert any("ppm" in text for text in page.evaluate(GREEN) if text)
    page.goto(f"{site.url}#device=stuffy")
    expect(limit_row(page, "CO2")).to_contain_text(
        re.compile("above its limit so far.*Cannot tell")
    )
    assert not [text for text in page.evaluate(GREEN) if text]


@pytest.mark.parametrize("width", [1280, 360])
def test_hostile_names_stay_text_and_fit_the_screen(site, visit, width):
    page = visit(site, width)
    for name, tab in zip(HOSTILE, ["History", "Details", "Now", "Driver", "Now"], strict=True):
        page.goto(f"{site.url}#view=fleet")
        page.locator(".device").filter(has=page.get_by_text(name, exact=True)).click()
        expect(page.locator("h1")).to_have_text(name)
        assert f"{name}: " in page.title()
        assert page.locator(".plot svg").bounding_box()["width"] > width / 2
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(".plot")).to_have_count(int(tab == "Now"))
        assert page.locator("img").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_longest_name_fits_a_phone(site, visit):
    page = visit(site, 360, device=LONG_NAME)
    expect(page.locator(".plot")).to_be_visible()
    assert LONG_NAME in page.text_content("h1")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_device_that_was_never_heard_is_named(site, visit):
    page = visit(site, device="bus-9")
    expect(page.locator(".top")).to_contain_text("bus-9The agent knows no device of this name")


def test_nothing_is_green_without_the_broker_or_the_agent(start_site, pack, visit):
    with start_site(pack) as site:
        page = visit(site)
        expect(page.locator("h1")).to_have_text("Waiting for the first reading")
        site.send(series("bus", "gas", minutes(), co2=near(700)))
        tick(page)
        standing = page.locator(".standing")
        expect(standing).to_contain_text("Within every limit")
        assert any("ppm" in text for text in page.evaluate(GREEN) if text)
        # A second bus must not change what a reload shows.
        assert page.url.endswith("#device=bus")

        site.broker.stop()
        until(lambda: site.get("/healthz").status == 503)
        tick(page)
        expect(standing).to_contain_text("No data")
        expect(page.get_by_role("alert")).to_contain_text("The agent cannot hear the sensors")
        assert not [text for text in page.evaluate(GREEN) if text]
        site.broker.start()
        until(lambda: site.get("/healthz").status == 200)
        tick(page)
        expect(standing).to_contain_text("Within every limit")

        # Frozen, it still accepts connections, and answers none.
        site.agent.process.send_signal(signal.SIGSTOP)
        page.clock.fast_forward(11_000)
        expect(page.get_by_role("alert")).to_contain_text("The agent is not answering")
        assert page.evaluate(GREEN) == []
        assert page.title() == "Agent fault · bus: No data · Airsill"
        expect(standing).to_contain_text("The agent has stopped answering")
        expect(page.locator(".tile", has_text="CO2")).to_contain_text("–ppmNo data")
        site.agent.process.send_signal(signal.SIGCONT)
        tick(page)
        expect(page.get_by_role("alert")).to_be_empty()


def test_faults_are_in_plain_words_and_blame_no_sensor(start_timed_site, tmp_path, visit):
    with start_timed_site(f'calibrations = "{tmp_path}"') as site:
        site.send(series("bus", "gas", minutes(end=600), co2=near(700)))
        site.broker.stop()
        (tmp_path / "broken.toml").write_text("[")
        until(lambda: "refused" in site.agent.status.broker.error)
        site.clock.skip(60)
        until(lambda: site.agent.status.devices[0].sensors[0].state == "silent")
        until(lambda: site.clock.skip(1) or site.agent.status.outputs)
        page = visit(site, device="bus", view="details")
        expect(page.locator(".sensors li")).to_have_text("gasCO2Unknown")
        expect(page.get_by_role("alert")).to_contain_text(f"{site.broker.url}: Connection refused.")
        page.get_by_role("link", name="System 2").click()
        expect(page.locator("li", has_text="broken.toml").locator("b")).to_have_text("Calibrations")


def test_a_message_that_is_not_used_is_shown_with_its_topic_as_text(start_timed_site, visit):
    with start_timed_site() as site:
        site.send((f"sensors/bus/<b>{n}", {"x": 1}) for n in range(70))
        page = visit(site, view="system")
        reason = "the device has 64 sensors in use, which is the limit"
        row = page.get_by_role("listitem").filter(has_text=reason)
        expect(row).to_contain_text("sensors/bus/<b>69")
        expect(row).to_contain_text("6 messages")


def test_upkeep_the_demand_and_the_revision_are_shown(start_timed_site, visit):
    with start_timed_site(ROLLOUT) as site:
        now = time.time()
        site.send(
            ("sensors/bus/gas", {"time": now - ago, "co": 250, "co2": 900 + ago})
            for ago in range(60, 0, -5)
        )
        site.until(lambda: site.agent.status.devices[0].alerts)
        page = visit(site, device="bus")
        command = page.locator(".standing code").inner_text().split()
        assert command[:3] == ["airsill", "acknowledge", "CONFIG"]
        run, config = partial(CliRunner().invoke, catch_exceptions=False), str(site.config)
        run(upkeep.acknowledge, [config, command[3], "--reason", "<b>Towed</b> in"])
        run(upkeep.silence, [config, "bus", "--for", "2h", "--reason", "New exhaust"])
        site.until(lambda: site.agent.status.devices[0].silence)
        tick(page)
        expect(page.locator(".standing")).to_contain_text(
            re.compile("Critical.*Acknowledged by .*: <b>Towed")
        )
        expect(page.locator(".silence")).to_contain_text(
            re.compile("Silenced until .*: New exhaust")
        )
        page.get_by_role("link", name="Driver").click()
        expect(page.locator(".driver .demand")).to_contain_text("let fresh air in. CO is high")
        page.goto(f"{site.url}#view=fleet")
        expect(page.locator(".device")).to_contain_text("acknowledged · Silenced until")
        page.get_by_role("link", name="System").click()
        expect(page.locator("li", has_text="Revision")).to_contain_text(
            "Nothing has been pulled yet"
        )


def test_a_device_known_only_from_a_retained_message_is_not_green(start_timed_site, visit):
    kept = [*series("parked", "gas", [0], co2=600), ("sensors/undated/gas", {"co2": 600})]
    with start_timed_site(retained=kept) as site:
        site.until(lambda: len(site.agent.status.devices) == 2)
        for name in ("parked", "undated"):
            page = visit(site, device=name)
            expect(page.locator(".standing h2")).to_have_text("No data")
            assert f'device="{name}",standing="stale"' in site.get("/metrics").text
        expect(page.locator(".top")).to_contain_text("Not heard live yet")
        page.get_by_role("link", name="Details").click()
        expect(page.locator(".limits")).to_contain_text("no current reading to judge")


@pytest.fixture(scope="module")
def fleet(start_timed_site):
    """120 buses, of which bus-100 has an alarm."""
    with start_timed_site() as site:
        site.send(
            message
            for n in range(120)
            for message in series(f"bus-{n}", "gas", minutes(end=180), co=300 if n == 100 else 1)
        )
        settle(site)
        yield site


def test_a_large_fleet_is_a_list_on_a_phone_and_can_be_searched(fleet, visit):
    page = visit(fleet, 390)
    expect(page.locator(".tally")).to_have_text("All1 Critical119 Fine so far")
    names = page.locator(".device bdi").all_inner_texts()
    assert names == ["bus-100", *(f"bus-{n}" for n in range(99))]
    boxes = page.locator(".device").evaluate_all(
        "(all) => all.map((e) => e.getBoundingClientRect())"
    )
    assert {(box["left"], box["right"]) for box in boxes} == {(15, 375)}
    page.get_by_role("searchbox").press_sequentially("S-119")
    expect(page.locator("#alarms")).to_have_text("Critical: bus-100")
    page.locator(".device").click()
    expect(page.locator("h1")).to_have_text("bus-119")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("S-119")


def test_back_and_reload_keep_their_place(fleet, visit):
    page = visit(fleet)
    page.get_by_role("link", name="119 Fine so far").click()
    expect(page.locator(".device").first).to_contain_text("bus-0")
    row = page.locator(".device", has_text="bus-70")
    row.click()
    page.get_by_role("link", name="8h").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("bus-70")
    expect(page.get_by_role("link", name="8h")).to_have_attribute("aria-current", "true")
    page.go_back()
    expect(page.get_by_role("link", name="3h")).to_have_attribute("aria-current", "true")
    expect(page.locator("h1")).to_have_text("bus-70")
    page.go_back()
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()
    expect(page.locator(".device").first).to_contain_text("bus-0")
    page.reload()
    expect(row).to_be_in_viewport()


def test_a_new_alarm_is_seen_whichever_bus_is_open(fleet, visit):
    page, listed = visit(fleet, device="bus-1"), visit(fleet)
    # The list is in a tab that nobody looks at.
    listed.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    tick(listed)
    listed.locator(".device", has_text="bus-20").focus()
    expect(page.locator("#alarms")).to_have_text("Critical elsewhere: bus-100")
    fleet.broker.publish(series("bus-77", "gas", [180], co=250))
    until(lambda: fleet.clock.skip(0.05) or fleet.json("/api/fleet")["devices"][1]["critical"])
    banner = "New: bus-77. Critical. CO reading went above the niosh ceiling of 200 ppm"
    for one in (page, listed):
        tick(one)
        expect(one.get_by_role("link", name=banner)).to_be_in_viewport()
    expect(page).to_have_title(re.compile(r"^⚠ Critical: bus-77 \+1 · bus-1: "))
    expect(listed).to_have_title(re.compile("⚠ Critical: bus-77"))
    expect(listed.locator(".device:focus bdi")).to_have_text("bus-20")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#alarms")).to_have_text("Critical elsewhere: bus-100, bus-77")


def test_forecasts_and_virtual_sensors_are_labelled(start_timed_site, visit, tmp_path):
    def no2(at):
        return 30 + 10 * math.sin(at / 1000) + math.sin(at)

    rows = (
        f"{T0 + at:.0f},{no2(at)},{no2(at) / 4 + math.cos(at) / 9}" for at in minutes(-86400, 0)
    )
    (tmp_path / "past.csv").write_text("\n".join(["time,no2 (ppb),so2 (ppb)", *rows]))
    tables = ""
    for target, horizon_s in {"no2": 600.0, "so2": 0.0}.items():
        options = TrainingOptions(target=target, horizon_s=horizon_s, inputs=("no2",))
        result = train_model(read_recordings([tmp_path / "past.csv"]), options, Method("mars"))
        install.write(tmp_path / target, result.files)
        tables += f'[[models]]\npath = "{tmp_path / target}"\n'
    with start_timed_site('profile = "roadside"', tables) as site:
        site.send(series("box", "gas", minutes(end=4 * 3600), no2=no2))
        settle(site)
        page = visit(site, span="3h")
        expect(page.locator(".tabs a")).to_have_text(["Now", "History", "Details"])
        daily = limit_row(page, "NO2 daily mean").filter(has_text="who")
        expect(daily).to_contain_text("period from 00:00")
        assert daily.bounding_box()["height"] < 120
        virtual = page.locator(".tile", has_text="Virtual sensor: modelled, not measured")
        expect(virtual).to_contain_text("SO2")
        shown = float(virtual.locator("b").inner_text().removeprefix("≈"))
        assert shown == pytest.approx(no2(4 * 3600) / 4, abs=1)
        expect(page.locator(".predictions")).to_contain_text(re.compile("NO2 forecast.*90%"))
        expect(page.locator(".plot .legend")).to_contain_text("Modelled forecast, 90% interval")
        # The model works in ppb, and the plot in the limit's µg/m³.
        model, mean = (page.locator(f"path.{kind}").last for kind in ("model", "mean"))
        page.wait_for_function("() => document.querySelector('path.model').getBBox().width > 300")
        ahead, measured = model.bounding_box(), mean.bounding_box()
        assert ahead["x"] + ahead["width"] > measured["x"] + measured["width"]
        assert ahead["y"] == pytest.approx(measured["y"], abs=20)


def leak(day):
    """At 06:05 CO opens its alert at 205 ppm, and peaks at 610. The GPS drops out seven times."""
    start, peak = day * 86400, {300: 205, 360: 610}
    times = minutes(start, start + 3600)
    yield from series("leaky", "gas", times, co=lambda at: peak.get(at - start) or near(1)(at))
    fixes = [at for at in times if at - start < 600 or at % 480 == 0]
    yield from series("leaky", "gps", fixes, lat=51.5, lon=0.1, speed=9)


@pytest.fixture(scope="module")
def buses(start_timed_site):
    """Half an hour of a fleet with the default settings."""
    with start_timed_site() as site:
        half_hour, parked = minutes(end=1800), {"ignition": lambda at: float(at < 900)}
        clear = {"pm25": lambda at: near(900 if at < 1800 else 5)(at)}
        site.send(
            in_order(
                series("dusty", "pm", minutes(end=3600), pm25=near(25)),
                series("smoky", "pm", half_hour, pm25=near(900)),
                series("aired", "pm", minutes(end=3 * 3600), **clear),
                series("healthy", "gas", half_hour, co2=near(700), co=near(2), pm10=near(20)),
                series("parked", "gas", minutes(end=900), co2=near(700)),
                series("parked", "key", half_hour, **parked),
                series("stuffy", "gas", minutes(end=3600), co2=near(2600)),
                series("crammed", "gas", minutes(end=3600), co2=near(9000)),
                series("gassed", "gas", half_hour, co2=near(650), co=near(210), driver="Ada Byron"),
                series("fading", "gas", half_hour, co2=near(700)),
                series("fading", "pm", minutes(end=1680), pm10=near(20)),
                series("trace", "gas", half_hour, so2=near(0.016), pm25=near(8), pn03_04=near(900)),
                *map(leak, range(-11, -1)),
                series("dead", "quad", minutes(end=900), co2=near(700), co=near(2), no2=near(20)),
                series("dead", "pm", half_hour, pm25=near(8)),
                series("deaf", "gas", half_hour, co2=near(430), passengers=60),
            )
        )
        settle(site)
        yield site


WORST_FIRST = {
    "gassed": "CO reading went above the niosh ceiling of 200 ppm",
    "crammed": "CO2 1h mean went above the bus-co2 limit of 3500 ppm",
    "stuffy": "CO2 1h mean went above the bus-co2 limit of 2500 ppm",
    "dusty": "PM2.5 1h mean went above the cabin limit of 20.5",
}


def test_the_terminal_gives_the_same_order_and_words_and_one_alert_for_an_event(buses, airsill):
    printed = airsill("status", buses.config).stdout
    shown = {part.partition(":")[0]: part for part in printed.split("\n\n")}
    assert list(shown)[1:6] == ["gassed", "smoky", "crammed", "stuffy", "dusty"]
    assert f"Standing: Critical (exceeded). {WORST_FIRST['gassed']}" in shown["gassed"]
    assert "< 0.01 of 2 ppm" in shown["trace"]
    assert "Standing: Fine so far (on_track). Under every limit so far." in shown["healthy"]
    assert "Standing: Off duty (off_duty). The vehicle is off duty" in shown["parked"]
    assert "gas off_duty" in shown["parked"]
    assert "covered: its sensor is in doubt" in shown["deaf"]
    assert re.findall(r"(\w+) since", shown["smoky"]) == ["CRITICAL"]


def test_buses_are_listed_by_severity_and_each_gives_its_own_reason(buses, visit):
    page = visit(buses)
    rows = page.locator(".device")
    names = rows.locator("bdi").all_inner_texts()
    assert names[:5] == ["gassed", "smoky", "crammed", "stuffy", "dusty"]
    for name, reason in WORST_FIRST.items():
        expect(rows.nth(names.index(name)).locator(".reason")).to_contain_text(reason)
    words = rows.locator(".badge").all_inner_texts()
    assert words[:5] == ["Critical"] * 3 + ["Over a limit"] * 2


def test_the_headline_is_not_green_beside_a_tile_without_data(buses, visit):
    """No notice is open yet, and no limit covers what is missing."""
    page = visit(buses, device="fading")
    expect(page.locator(".tile", has_text="PM10")).to_contain_text("No data")
    expect(page.locator(".standing")).to_have_text("Cannot tellThere is no current reading of PM10")


def test_a_dead_instrument_is_one_notice_that_names_its_gases_and_has_one_command(buses, visit):
    page, told = visit(buses), "The CO, CO2 and NO2 sensor sends no usable readings"
    page.locator(".device", has_text=told).click()
    expect(page.locator(".standing .reason")).to_have_text(told)
    expect(page.locator("code")).to_have_text(
        re.compile(r"^airsill acknowledge CONFIG( \w{6}){3}$")
    )


def test_a_driver_sees_what_to_do_on_one_screen(buses, visit):
    page = visit(buses, 390, device="gassed", view="driver")
    expect(page.locator(".verdict")).to_contain_text("CriticalStop, get everyone into fresh air")
    expect(page.locator("#alarms")).to_be_empty()
    expect(page.locator("li")).to_have_text(["CO2650 ppmFine so far", "CO210 ppmOver a limit"])
    assert page.evaluate("document.documentElement.scrollHeight") == page.viewport_size["height"]
    assert page.locator("h2").bounding_box()["height"] > 50


def test_a_driver_is_told_of_automatic_ventilation_only_when_there_is_nothing_to_do(buses, visit):
    for name, advice, demands in (("healthy", 0, 1), ("smoky", 1, 0)):
        assert buses.json(f"/api/device?name={name}")["view"]["demand"]["mode"] == "auto"
        page = visit(buses, device=name, view="driver")
        expect(page.locator(".verdict .advice")).to_have_count(advice)
        expect(page.locator(".driver .demand")).to_have_count(demands)


def test_no_answer_names_the_driver(buses):
    for path in ("/api/fleet", "/api/device?name=gassed", "/api/history", "/metrics"):
        text = buses.get(path).text
        assert "gassed" in text and "Byron" not in text


def test_names_and_digits_are_those_of_a_person(buses, visit):
    page = visit(buses, device="trace")
    expect(page.locator(".tile", has_text="SO2")).to_contain_text("0.02ppb")
    page.get_by_role("link", name="Details").click()
    expect(page.locator(".sensors")).to_contain_text("PM2.5, Particles 0.3-0.4 µm, SO2")
    expect(limit_row(page, "SO2 8h")).to_contain_text("< 0.01 of 2 ppm")
    titles = page.locator(".limit b").all_inner_texts()
    assert len(set(titles)) == len(titles) >= 6


def test_the_history_goes_back_by_day_with_peaks_and_severities(buses, visit):
    page = visit(buses, device="leaky", view="history", span="1h")
    days = page.locator(".day")
    expect(days.locator("h2")).to_contain_text([f"{n} February 2013" for n in range(27, 20, -1)])
    for day in days.all():
        expect(day.locator(".past")).to_have_text(re.compile("06:05Critical.*Peak 610 ppmFor"))
    days.first.locator("summary").click()
    tick(page)
    expect(days.first.locator("details li", has_text="GPS")).to_be_visible()
    expect(days.first.locator("details li", has_text="GPS")).to_contain_text("7 times")
    page.get_by_role("link", name="Earlier days").click()
    expect(days).to_have_count(3)
    page.reload()
    expect(days.last).to_contain_text(re.compile("Monday,? 18 February 2013"))
    expect(page.locator("main")).to_contain_text("The store has no earlier alerts")
    page.get_by_role("link", name="Alert history").click()
    expect(days.first.locator(".past", has_text="gassed")).to_contain_text("Still open")
    page.get_by_label("Up to").fill("2013-02-18")
    page.keyboard.press("Enter")
    expect(days).to_have_count(1)
    expect(days.locator(".past")).to_have_text(re.compile(".*leaky CO reading went above"))


def test_smoke_is_one_critical_alert(buses, visit):
    page = visit(buses, device="smoky")
    standing = page.locator(".standing")
    expect(standing).to_contain_text(re.compile("Critical.*above the cabin limit of 250.5 µg/m³"))
    expect(standing).to_contain_text(re.compile("Also above.*35.5.*20.5"))
    expect(limit_row(page, "900 of 250.5 µg/m³")).to_contain_text("Exceeded")
    expect(page.locator(".alert")).to_have_count(0)
    metrics = buses.get("/metrics").text
    counts = re.findall(r'airsill_incidents_open{device="smoky",severity="(\w+)"} (\d+)', metrics)
    assert dict(counts) == {"info": "0", "warning": "0", "critical": "1"}
    assert 'airsill_alerts_open{device="smoky",severity="info"} 1' in metrics


def test_an_event_that_is_over_is_one_line_of_the_history(buses, visit):
    page = visit(buses, device="aired", view="history")
    expect(page.locator(".past")).to_have_text(re.compile(".*250.5 µg/m³.*Also above.*For 8. min"))
    expect(page.locator(".standing")).to_contain_text("Fine")


def test_a_healthy_bus_is_green_and_names_what_no_limit_covers(buses, visit):
    page = visit(buses, device="healthy")
    expect(page.locator(".standing")).to_contain_text(re.compile("Fine so far.*covers PM10"))
    # Its lowest limit is in mg/m³, but a CO alarm is read in ppm.
    expect(page.get_by_title("CO", exact=True)).to_contain_text("2ppmFine so far")
    green = [text for text in page.evaluate(GREEN) if text]
    assert any("Under every limit" in text for text in green)
    assert not any(text.startswith("PM10") for text in green)
    metrics = buses.get("/metrics").text
    assert 'airsill_device_standing{device="healthy",standing="on_track"} 1' in metrics
    assert 'airsill_device_reason{device="healthy",reason="Under every limit so far.' in metrics
    assert 'airsill_unjudged{device="healthy",quantity="pm10"} 1' in metrics
    on_track = re.findall(r'airsill_limit_on_track{device="(\w+)"', metrics)
    assert "healthy" in on_track
    assert not {"deaf", "parked"} & set(on_track)


def test_a_bus_off_duty_is_grey_and_has_no_fault(buses, visit):
    page = visit(buses, device="parked")
    expect(page.locator(".standing")).to_have_text("Off dutyThe vehicle is off duty")
    page.get_by_role("link", name="Details").click()
    expect(page.locator(".sensors li", has_text="gas")).to_contain_text("Off duty")
    expect(page.locator("main .attention")).to_have_count(0)
    assert not [text for text in page.evaluate(GREEN) if text and re.search("parked|ppm", text)]
    metrics = buses.get("/metrics").text
    assert 'airsill_device_off_duty{device="parked"} 1' in metrics
    assert 'airsill_sensor_state{device="parked",sensor="gas",state="off_duty"} 1' in metrics


def test_an_implausible_sensor_is_named_and_nothing_of_it_is_green(buses, visit):
    page = visit(buses, device="deaf", span="1h")
    expect(page.locator(".standing")).to_contain_text("does not answer to the passengers")
    expect(page.locator(".tile", has_text="CO2")).to_contain_text("Reading implausible")
    expect(page.locator(".plot svg")).to_contain_text("in doubt")
    expect(limit_row(page, "STEL")).to_contain_text("its sensor is in doubt")
    assert not [text for text in page.evaluate(GREEN) if text]
    page.get_by_role("link", name="Details").click()
    expect(page.locator(".sensors li")).to_contain_text("Implausible")
    assert not [text for text in page.evaluate(GREEN) if text and re.search("deaf|ppm|gas", text)]
