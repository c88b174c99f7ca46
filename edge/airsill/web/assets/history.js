// Past alerts by day, of one device or of all.

import { address, changed, choices } from "./address.js";
import { badge, card, h, heading } from "./dom.js";
import { also, kindOf, peak } from "./incident.js";
import { capital, clock, count, duration, facts, longDay, unit } from "./words.js";

export function fleetHistory(history, { zone }) {
  const top = h("div", heading("Alert history"), h("p", `All devices. Times are in ${zone}.`));
  return [h("div.top", top), historyView(history)];
}

export function historyView(history) {
  if (!history) return h("p.empty", "Loading…");
  if (history.refusal != null) return [paging({}), h("p.empty", history.refusal)];
  const { days, earlier, complete } = history;
  const none = choices().day ? "The store has no alerts up to this day." : "No alerts so far.";
  const end = days.length ? "The store has no earlier alerts." : none;
  return [
    paging(history),
    days.map(dayCard),
    earlier && h("p.empty", h("a", { href: changed({ day: earlier }) }, "Earlier days")),
    !complete && h("p.empty", "Reading older alerts…"),
    complete && !earlier && h("p.empty", end),
  ];
}

function paging({ earlier, later }) {
  const step = (day, text) => day && h("a.button", { href: changed({ day }) }, text);
  const day = h("input", { type: "date", name: "day", value: choices().day ?? "" });
  return h(
    "form.paging",
    h("label", "Up to ", day),
    h("button", "Show"),
    h("span", step(later, "← Later"), step(earlier, "Earlier →")),
  );
}

function dayCard({ day, alerts, notices }) {
  const critical = alerts.filter(({ alert }) => alert.severity === "critical").length;
  const tally = alerts.length ? count(alerts.length, "alert") : "No alert about a limit";
  const noticed = notices.reduce((sum, notice) => sum + notice.count, 0);
  return card(
    "day",
    [longDay(day), h("small", facts(tally, critical > 0 && `${critical} critical`))],
    h("ul", alerts.map(alertRow)),
    noticed > 0 &&
      h(
        "details",
        h("summary", `${count(noticed, "notice")} about sensors or forecasts`),
        h("ul.rows", notices.map(noticeRow)),
      ),
  );
}

/** In the history of all devices, a line begins with its device. */
const whose = (device) =>
  !choices().device && [
    h("a", { href: address({ device, view: "history" }) }, h("bdi", device)),
    " ",
  ];

function alertRow(incident) {
  const { alert, text, start, end } = incident;
  return h(
    "li.past",
    h("time", clock(start)),
    badge(...kindOf(alert)),
    h("div", whose(alert.device), unit(text), also(incident)),
    h(
      "span.outcome",
      h("b", capital(peak(alert) || "")),
      h("small", end == null ? "Still open" : `For ${duration(end - start)}`),
      alert.acknowledged ? h("small", "Acknowledged") : alert.silenced && h("small", "Silenced"),
    ),
  );
}

function noticeRow({ device, text, count: times, first, lasted_s, open }) {
  const about = facts(
    times > 1 ? `${times} times from ${clock(first)}` : `At ${clock(first)}`,
    lasted_s > 0 && `${duration(lasted_s)} in all`,
    open && "still open",
  );
  return h("li", h("div", whose(device), unit(text), h("small", about)));
}
