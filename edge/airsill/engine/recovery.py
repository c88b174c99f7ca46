"""A device's state, worked out again from what is stored when its snapshot cannot be used."""

import math
from collections.abc import Iterable

from msgspec import structs

from airsill.alerts.episode import Episode
from airsill.alerts.state import DeviceAlerts
from airsill.core.resample import join_on
from airsill.engine.backlog import BacklogState
from airsill.engine.monitor import MonitorState, StoredIntervals, replayed
from airsill.engine.queue import ReadingQueue
from airsill.engine.snapshot import Snapshot
from airsill.exposure.options import SiteOptions
from airsill.quality.timestamps import DeviceClock


def rebuilt(
    device: str,
    options: SiteOptions,
    stored: StoredIntervals,
    until: float | None,
    still_open: Iterable[Episode],
) -> Snapshot:
    """As of `until`, where its stored intervals end. With None, it starts without them."""
    alerts, state, clock = DeviceAlerts(), MonitorState(), DeviceClock()
    for episode in still_open:
        alerts.adopt(episode)
    if until is not None:
        end = until // options.interval_s * options.interval_s
        start = end - math.ceil(options.history_s / options.interval_s) * options.interval_s
        past = join_on(stored(start, end), options.interval_s, start, end)
        state = replayed(device, options, past, {}).state
        since = {name: time for name, time in state.since.items() if name != "off_duty"}
        state = structs.replace(state, since=since, revisable=end)
        clock = DeviceClock(latest=end, received=end)
    state = structs.replace(state, alerts=alerts)
    return Snapshot.of(ReadingQueue(clock), state, BacklogState(), ())
