// One bus at a glance: how the air is, and what to do.

import { changed } from "./address.js";
import { demandLine, isJudged, leadOf, level, note } from "./device.js";
import { h, heading, icon, toneOf } from "./dom.js";
import { clock, unit } from "./words.js";

const MAX_LEVELS = 3;
// The advice of any other notice is for the workshop.
const FOR_DRIVERS = ["limit", "forecast", "saturated"];
const USUAL = ["co2", "co", "pm25"];

export function driverView(device, fleet) {
  const [tone, alert] = [toneOf(device), leadOf(device)?.alert];
  const advice = FOR_DRIVERS.includes(alert?.cause) ? alert.advice : "";
  const [first, ...more] = advice.split(". ");
  // Under advice to act, "automatic" would read as if the bus took care of it.
  const showsDemand = !advice || device.view.demand?.mode !== "auto";
  return h(
    `div.driver.${tone}`,
    h(
      "div.top",
      heading(device.name),
      h("span", clock(fleet.time)),
      h("a", { href: changed({ view: "" }) }, "More"),
    ),
    h(
      "div.verdict",
      { "aria-live": "assertive" },
      h("h2", icon(tone), device.headline),
      first && h("p.advice", first),
      more.length > 0 && h("p", more.join(". ")),
      h("p.reason", unit(device.reason)),
    ),
    showsDemand && demandLine(device, ""),
    h("ul", levels(device)),
  );
}

/** The pollutant of an alarm is always among them. */
function levels(device) {
  const judged = device.quantities.filter(({ name }) => isJudged(device, name));
  const names = [device.alarm?.quantity, ...USUAL, ...judged.map(({ name }) => name)];
  const measured = [...new Set(names)].filter((name) => judged.some((q) => q.name === name));
  return judged
    .filter(({ name }) => measured.slice(0, MAX_LEVELS).includes(name))
    .map((q) =>
      h(
        `li.${q.standing}`,
        h("bdi", device.labels[q.name]),
        h("p", h("b", level(q, device)), ` ${unit(q.unit)}`),
        h("span", icon(q.standing), note(q, device)),
      ),
    );
}
