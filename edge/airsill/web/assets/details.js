// A device's limits, sensors and estimates.

import { badge, card, h, line } from "./dom.js";
import { capital, exact, facts, number, percent, unit, when } from "./words.js";

const CALENDAR = ["day", "clock_hour", "max_8h"];
const VERDICTS = {
  exceeded: "Exceeded",
  unknown: "Cannot tell",
  on_track: "Fine so far",
  within: "Within",
};
// Any other state is a fault, which is shown by its name.
const SENSOR_STATES = {
  ok: ["within", "OK"],
  unknown: ["unknown", "Unknown"],
  off_duty: ["off_duty", "Off duty"],
  clock: ["unknown", "Wrong clock"],
};
const SWITCHES = { doors: ["No", "Yes"], ignition: ["Off", "On"], off_duty: ["No", "Yes"] };

export function detailsView(device) {
  const unjudged = device.current
    ? "No limit applies to what has been measured."
    : "There is no current reading to judge.";
  return [
    h("div.cards", sensors(device), conditions(device)),
    device.limits.length
      ? limitsCard("All limits", device.limits, device)
      : card("limits", "All limits", h("small", unjudged)),
  ];
}

/** Those that are exceeded come first, and then the nearest. */
export function limitsCard(title, limits, device) {
  const nearness = ({ result }) => (result.verdict === "exceeded") + share(result);
  const rows = [...limits].sort((a, b) => nearness(b) - nearness(a));
  return card(
    "limits",
    title,
    h(
      "ul",
      rows.map((limit) => limitRow(limit, device)),
    ),
  );
}

const share = (result) => Math.max(0, result.value ?? 0) / result.limit;

function limitRow({ result, kind, figure }, { labels, time }) {
  const verdict = result.on_track ? "on_track" : result.verdict;
  const name = `${labels[result.quantity]} ${kind}, up to ${exact(result.limit)} ${unit(result.unit)}`;
  const about = facts(
    result.guideline,
    CALENDAR.includes(result.kind) && `period from ${when(result.start, time)}`,
    `${percent(result.coverage)} measured`,
    result.reason,
  );
  return h(
    `li.limit.${verdict}`,
    h("div", h("b", name), h("small", about)),
    h("span.meter", h("i", { style: { width: `${Math.min(100, 100 * share(result))}%` } })),
    h("span.figure", unit(figure)),
    badge(verdict, VERDICTS[verdict]),
  );
}

function sensors({ view, sensor_states, labels, time }) {
  const rows = view.sensors.map(({ name, last, quantities, adjustments }, index) => {
    const state = sensor_states[index];
    const about = facts(
      quantities
        .filter((one) => !one.includes(":"))
        .map((one) => labels[one])
        .join(", "),
      adjustments,
      state === "silent" && last && `last at ${when(last, time)}`,
    );
    const word = badge(...(SENSOR_STATES[state] ?? ["attention", capital(state)]));
    return line(h("bdi", name), about, word);
  });
  return card("sensors", "Sensors", h("ul.rows", rows));
}

function conditions({ quantities, labels }) {
  const figure = ({ name, value, unit }) =>
    (value != null && SWITCHES[name]?.[Math.round(value)]) || `${number(value)} ${unit}`;
  const rows = quantities
    .filter((q) => !q.plotted)
    .map((q) => [h("dt", labels[q.name]), h("dd", figure(q))]);
  return rows.length > 0 && card("conditions", "Conditions", h("dl", rows));
}

export function ventilation({ view, current }) {
  const found = current ? view.ventilation : {};
  const figures = [
    [found.air_changes, "air changes an hour"],
    [found.air_changes_at_least, "air changes an hour, at least"],
    [found.air_changes_needed, "needed for this load"],
    [found.rebreathed * 100, "of the air was breathed before", "%"],
  ].filter(([value]) => Number.isFinite(value));
  const items = figures.map(([value, text, sign = ""]) =>
    h("p", h("b", value.toFixed(1) + sign), h("small", text)),
  );
  const title = ["Ventilation", badge("modelled", "Estimated from CO2")];
  return items.length > 0 && card("ventilation", title, h("div.figures", items));
}

export function predictions({ view, labels, current, time }) {
  const rows = view.predictions.map((said) => {
    const due = said.kind === "forecast" && !said.reason ? ` for ${when(said.time, time)}` : "";
    const what = said.virtual ? "virtual sensor" : said.kind + due;
    const range = facts(
      `90% interval ${number(said.lower)} to ${number(said.upper)}`,
      said.observed != null && `measured ${number(said.observed)}`,
    );
    const value = said.reason ? "No value" : `${number(said.predicted)} ${unit(said.unit)}`;
    const about = facts(said.model, said.reason || range);
    return line(`${labels[said.quantity]} ${what}`, about, h("b.model", value));
  });
  const title = ["Models", badge("modelled", "Modelled, not measured")];
  return current && rows.length > 0 && card("predictions", title, h("ul.rows", rows));
}
