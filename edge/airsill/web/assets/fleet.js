// The devices, in the agent's order: worst first.

import { address, changed, choices } from "./address.js";
import { badge, h, heading, icon, toneOf } from "./dom.js";
import { peak } from "./incident.js";
import { count, facts, heard, number, padded, unit, when } from "./words.js";

const MAX_LISTED = 100;
const SEARCH_FROM = 8;

export function fleetView(fleet) {
  if (!fleet.devices.length) {
    const advice = "Publish JSON on sensors/<device>/<sensor>, or run airsill check.";
    return h("div.top", h("div", heading("Waiting for the first reading"), h("p", advice)));
  }
  const { find = "", show } = choices();
  const found = fleet.devices
    .filter((row) => row.name.toLowerCase().includes(find.toLowerCase()))
    .filter((row) => !show || toneOf(row) === show);
  const more = found.length - MAX_LISTED;
  const search = { type: "search", name: "find", value: find, placeholder: "Find by name" };
  return [
    h(
      "div.top",
      heading(count(fleet.devices.length, "device")),
      (find || fleet.devices.length >= SEARCH_FROM) &&
        h("input", search, { "aria-label": search.placeholder }),
    ),
    h("nav.tally", { "aria-label": "Show only" }, tally(fleet.devices, show)),
    h(
      "div.card.list",
      columnHeads(fleet),
      h(
        "ul.fleet",
        found.slice(0, MAX_LISTED).map((row) => h("li", deviceRow(row, fleet))),
      ),
      more > 0 && h("p.empty", `${number(more)} more are no worse than these. Find one by name.`),
      !found.length && h("p.empty", "No device matches."),
    ),
  ];
}

function tally(rows, show) {
  const choice = (tone, ...words) =>
    h(
      `a.${tone ?? "all"}`,
      { href: changed({ show: tone }), "aria-current": tone === show },
      words,
    );
  const groups = [...new Set(rows.map(toneOf))].map((tone) => {
    const alike = rows.filter((row) => toneOf(row) === tone);
    return choice(tone, icon(tone), h("b", `${alike.length}`), ` ${alike[0].headline}`);
  });
  return [choice(undefined, "All"), groups];
}

function columnHeads({ columns }) {
  const levels = columns.map((one) => h("span.level", one.label, h("small", unit(one.unit))));
  const heads = ["State", "Device", "Why"].map((head) => h("span", head));
  return h("div.heads", { "aria-hidden": true }, heads, h("span.levels", levels));
}

function deviceRow(row, fleet) {
  const isQuiet = ["stale", "off_duty"].includes(row.standing) && !fleet.lost;
  const about = row.alarm
    ? facts(
        `Since ${when(row.alarm.start, row.time)}`,
        peak(row.alarm),
        row.alarm.stale && "no current reading",
        row.alarm.acknowledged && "acknowledged",
      )
    : isQuiet && heard(row, fleet.time);
  const note = facts(about, row.silence && `Silenced until ${when(row.silence.until, fleet.time)}`);
  const levels = row.levels.map(({ value, over }, index) => {
    const column = fleet.columns[index];
    const [name, itsUnit] = [column.label, unit(column.unit)].map((t) =>
      h("span.spoken", ` ${t} `),
    );
    return h(over ? "b.level" : "span.level", name, padded(value), itsUnit);
  });
  return h(
    `a.device.${toneOf(row)}`,
    { href: address({ device: row.name }) },
    badge(toneOf(row), row.headline),
    h("bdi", row.name),
    h("span.reason", unit(row.reason), note && h("small", note)),
    h("span.levels", levels),
  );
}
