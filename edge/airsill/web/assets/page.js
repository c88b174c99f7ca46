// Keeps the page in step with the agent and with the address.

import { address, changed, choices, focusLink, replaceAddress, takePlace } from "./address.js";
import { alarmBanners, dismissAlarms, followAlarms, pageTitle } from "./alarms.js";
import { POLL_MS, believed, isLost, refresh } from "./answers.js";
import { charts, followPointer, plotWidth } from "./charts.js";
import { detailsView } from "./details.js";
import { deviceTop, nowView, unheard } from "./device.js";
import { $, fill, h } from "./dom.js";
import { driverView } from "./driver.js";
import { fleetView } from "./fleet.js";
import { fleetHistory, historyView } from "./history.js";
import { faultBanners, problemCount, systemView } from "./system.js";
import { clock, useZone } from "./words.js";

const SECTIONS = { fleet: "Fleet", history: "Alert history", system: "System" };
const HIDDEN_POLL_MS = 5000;
let timer;

// It goes on in a hidden tab, whose title must still show an alarm.
async function poll() {
  clearTimeout(timer);
  if (!(await refresh())) return;
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  draw();
  takePlace();
}

function draw() {
  const { fleet, device, history } = believed();
  const chosen = choices();
  const isDriver = chosen.view === "driver" && device != null;
  document.body.classList.toggle("lost", isLost());
  document.body.classList.toggle("driving", isDriver);
  if (fleet) useZone(fleet.zone);
  fill($("faults"), faultBanners(fleet));
  if (!fleet) return;

  // The device's own answer is the newer one, so the two never disagree.
  const rows = fleet.devices.map((row) => (row.name === device?.name ? device : row));
  const open = rows.find((row) => row.name === chosen.device);
  const section = chosen.device || !Object.hasOwn(SECTIONS, chosen.view) ? "fleet" : chosen.view;
  // A driver is not to be distracted by other buses.
  const watched = isDriver ? [open] : rows;
  followAlarms(rows, open);
  document.title = pageTitle(watched, open, SECTIONS[section], fleet);
  const icon = watched.some((row) => row.standing === "exceeded") ? "icon-alarm.svg" : "icon.svg";
  if ($("icon").getAttribute("href") !== icon) $("icon").href = icon;
  fill($("agent"), fleet.name);
  fill($("sections"), sectionLinks(section, fleet));
  fill($("pulse"), `${fleet.lost ? "Last answer" : "Updated"} ${clock(fleet.time)}`);
  const listsAll = section === "fleet" && !(chosen.device || chosen.find || chosen.show);
  fill($("alarms"), alarmBanners(watched, open, listsAll));
  drawView(() => view(section, fleet, open, device, history));
}

function view(section, fleet, open, device, history) {
  const { device: name, view: tab } = choices();
  if (section === "system") return systemView(fleet);
  if (section === "history") return fleetHistory(history, fleet);
  if (!name) return fleetView(fleet);
  // The store keeps the alerts of a device that the agent no longer knows.
  if (tab === "history")
    return [open ? deviceTop(open, fleet) : unheard(name), historyView(history)];
  if (!open) return unheard(name);
  if (!device) return [deviceTop(open, fleet), h("p.empty", fleet.lost ? "" : "Loading…")];
  if (tab === "driver") return driverView(device, fleet);
  return [
    deviceTop(device, fleet),
    tab === "details" ? detailsView(device) : nowView(device, fleet),
  ];
}

function drawView(content) {
  const focused = document.activeElement;
  const href = focused.getAttribute("href");
  const before = plotWidth();
  fill($("view"), content());
  // The plot is drawn to its card's width, which is known once the cards are in place.
  if (plotWidth() !== before) fill($("view"), content());
  // When rows change places, the focus stays with its bus.
  if (href && (!focused.isConnected || focused.getAttribute("href") !== href)) focusLink(href);
}

function sectionLinks(current, fleet) {
  const problems = problemCount(fleet);
  return Object.entries(SECTIONS).map(([view, name]) =>
    h(
      "a",
      { href: address({ view }), "aria-current": view === current },
      name,
      view === "system" &&
        problems > 0 && [" ", h("span.count", { title: "Problems" }, `${problems}`)],
    ),
  );
}

addEventListener("hashchange", () => {
  if (isLost()) draw();
  poll();
});
addEventListener("resize", draw);
document.addEventListener("visibilitychange", poll);
$("view").addEventListener("input", ({ target }) => {
  if (target.name !== "find") return;
  replaceAddress(changed({ find: target.value }));
  draw();
});
$("view").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = changed({ day: event.target.day.value });
});
$("view").addEventListener("click", ({ target }) => {
  if (target.closest(".tile"))
    document.querySelector(".plot")?.scrollIntoView({ block: "nearest" });
});
$("alarms").addEventListener("click", ({ target }) => {
  if (!target.closest("button")) return;
  dismissAlarms();
  draw();
});
for (const kind of ["pointerdown", "pointermove", "pointerout", "keydown", "focusout"]) {
  $("view").addEventListener(kind, (event) => {
    const { fleet, device } = believed();
    if ($("charts") && device && followPointer(event, device))
      fill($("charts"), charts(device, fleet));
  });
}
setInterval(() => {
  if (!document.hidden && isLost() !== document.body.classList.contains("lost")) draw();
}, 1000);
poll();
