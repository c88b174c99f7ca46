// One device as it is now: its standing, alerts and air.

import { address, changed, choices } from "./address.js";
import { charts, chosenPlot } from "./charts.js";
import { limitsCard, predictions, ventilation } from "./details.js";
import { badge, h, heading, icon, toneOf } from "./dom.js";
import { kindOf, particulars, signature } from "./incident.js";
import { sparkline } from "./plot.js";
import { date, facts, heard, number, unit, when } from "./words.js";

const TABS = { "": "Now", history: "History", details: "Details", driver: "Driver" };
const MODES = { fresh: "let fresh air in", recirculate: "recirculate", auto: "automatic" };
const DOUBTS = {
  stuck: "Sensor stuck",
  baseline: "Baseline in doubt",
  implausible: "Reading implausible",
  forecast: "Early warning",
};

export function unheard(name) {
  const history = h("a", { href: address({ device: name, view: "history" }) }, "Its past alerts");
  const text = "The agent knows no device of this name. ";
  return h("div.top", h("div", heading(name), h("p", text, history, " stay in the store.")));
}

/** Its name, its tabs and its standing. A row of the fleet's list is enough for these. */
export function deviceTop(device, fleet) {
  const current = Object.hasOwn(TABS, choices().view) ? choices().view : "";
  const tabs = Object.entries(TABS)
    .filter(([view]) => view !== "driver" || device.profile === "bus")
    .map(([view, name]) =>
      h("a", { href: changed({ view, day: "" }), "aria-current": view === current }, name),
    );
  const times = facts(
    device.time && `As of ${date(device.time)}`,
    !fleet.lost && heard(device, fleet.time),
  );
  const lead = !current && leadOf(device);
  return [
    h(
      "div.top",
      h("div", heading(device.name), h("p", times)),
      h("nav.choices.tabs", { "aria-label": "Views of this device" }, tabs),
    ),
    h(
      `section.standing.${toneOf(device)}`,
      icon(toneOf(device)),
      h(
        "div",
        h("h2", device.headline),
        h("p.reason", unit(lead ? lead.text : device.reason)),
        lead && particulars(lead, device),
      ),
    ),
    device.silence && silenceLine(device.silence, fleet),
  ];
}

const silenceLine = (silence, fleet) =>
  h(
    "p.card.silence",
    h("b", `Silenced until ${when(silence.until, fleet.time)}`),
    `, ${signature(silence)}`,
    h("small.also", "Critical alerts are still announced."),
  );

/** What the cabin's ventilation is asked to do. */
export const demandLine = ({ view: { demand }, current }, kind) =>
  current &&
  demand &&
  h(`p.demand.${kind}`, h("b", `Ventilation: ${MODES[demand.mode]}. `), unit(demand.reason));

/** The open incident that the standing's reason tells of, if any. */
export const leadOf = ({ incidents, reason }) =>
  incidents?.find(({ text, alert }) => [text, alert.message].includes(reason));

export function nowView(device, fleet) {
  const [lead, plot] = [leadOf(device), chosenPlot(device)];
  const others = device.incidents.filter((incident) => incident !== lead);
  const limits = device.limits.filter(({ result }) => result.quantity === plot?.name);
  return [
    h(
      "div.alerts",
      others.map((incident) => alertCard(incident, device)),
    ),
    demandLine(device, "card"),
    h("nav.air", { "aria-label": "Current air. Choose one to plot" }, tiles(device, plot)),
    h("div", { id: "charts" }, charts(device, fleet)),
    limits.length > 0 && limitsCard(`Limits on ${plot.label}`, limits, device),
    h("div.cards", ventilation(device), predictions(device)),
  ];
}

function alertCard(incident, device) {
  const [tone, kind] = kindOf(incident.alert);
  const title = h("h2", badge(tone, kind), unit(incident.text));
  return h(`section.alert.${tone}`, title, particulars(incident, device));
}

function tiles(device, chosen) {
  const { view, quantities, labels, current, plots } = device;
  const tile = (name, tone, value, unitName, note) => {
    const plot = plots?.find((plot) => plot.name === name);
    return h(
      `a.tile.${tone}`,
      {
        href: changed({ quantity: name }),
        "aria-current": name === chosen?.name,
        title: labels[name],
      },
      h("bdi", labels[name]),
      h("p", h("b", value), h("small", unit(unitName))),
      plot && tone !== "modelled" && sparkline(plot),
      h("small.word", note),
    );
  };
  const measured = quantities
    .filter((q) => q.plotted)
    .map((q) => tile(q.name, q.standing, level(q, device), q.unit, note(q, device)));
  const modelled = "Virtual sensor: modelled, not measured";
  const virtual = view.predictions
    .filter((said) => said.virtual && current)
    .map((said) =>
      tile(said.quantity, "modelled", `≈ ${number(said.predicted)}`, said.unit, modelled),
    );
  return [measured, virtual];
}

const hasNotice = ({ view }, name, cause) =>
  view.alerts.some((alert) => alert.quantity === name && alert.cause === cause);

export const isJudged = ({ limits }, name) => limits.some(({ result }) => result.quantity === name);

export const level = ({ name, value }, device) =>
  (value != null && hasNotice(device, name, "saturated") ? "≥ " : "") + number(value);

export function note({ name, standing, headline }, device) {
  const doubt = Object.keys(DOUBTS).find((cause) => hasNotice(device, name, cause));
  if (doubt && ["attention", "unknown"].includes(standing)) return DOUBTS[doubt];
  return standing === "unknown" && !isJudged(device, name) ? "No limit set" : headline;
}
