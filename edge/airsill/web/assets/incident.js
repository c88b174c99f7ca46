// What is said of one incident, whether it is open or over.

import { h } from "./dom.js";
import { date, exact, facts, number, unit, when } from "./words.js";

const SEVERITIES = { critical: "Critical", warning: "Warning", info: "Mild" };

/** Its tone, and the word for it. */
export function kindOf({ cause, severity }) {
  if (cause === "limit")
    return [severity === "critical" ? severity : "exceeded", SEVERITIES[severity]];
  if (cause === "forecast") return ["modelled", "Early warning, modelled"];
  return [severity === "info" ? "unknown" : "attention", "Sensor notice"];
}

export const peak = (alert) =>
  alert.cause === "limit" && alert.peak != null && `peak ${number(alert.peak)} ${unit(alert.unit)}`;

/** The other limits that the same event has passed, or is still expected to. */
export function also({ passed, expected }) {
  const name = (e) => `${exact(e.limit)} ${unit(e.unit)} (${e.guideline}, ${e.window})`;
  const list = (words, all) => all.length > 0 && h("small.also", words + all.map(name).join("; "));
  return [list("Also above ", passed), list("Also expected to pass ", expected)];
}

/** What follows the text of an open incident. */
export function particulars(incident, device) {
  const { alert } = incident;
  const isUnmeasured = alert.cause === "limit" && (alert.stale || !device.current);
  const known = facts(
    `Since ${when(alert.start, device.time)}`,
    peak(alert),
    alert.expected && `expected at ${when(alert.expected, device.time)}`,
    isUnmeasured && "no current reading, so it stays open",
  );
  return [
    h("p.facts", known),
    alert.advice && h("p.advice", h("b", "What to do: "), alert.advice),
    also(incident),
    h("small.handling", handling(incident, device)),
  ];
}

/** Who has acknowledged it, or else how to. The page itself changes nothing. */
function handling({ alert, unacknowledged }, { view }) {
  const action = view.acknowledgements.findLast(({ alerts }) => alerts.includes(alert.id));
  if (!unacknowledged.length) return action && `Acknowledged ${signature(action)}`;
  return [
    alert.silenced && "Not announced, because of the silence. ",
    "To stop reminders: ",
    h("code", `airsill acknowledge CONFIG ${unacknowledged.join(" ")}`),
  ];
}

export const signature = ({ user, time, reason }) =>
  `by ${user} on ${date(time)}${reason && `: ${reason}`}`;
