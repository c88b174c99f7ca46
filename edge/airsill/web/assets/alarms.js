// An alarm is seen whichever view is open: in a banner, and in the title of the tab.

import { address } from "./address.js";
import { h, icon, toneOf } from "./dom.js";
import { count, unit } from "./words.js";

const MAX_BANNERS = 2;
const MAX_NAMED = 3;

// Each device's `alarms` when last seen. What was there when the page opened is not new.
let before = null;
const fresh = new Set();

/** An alarm is new from when it begins or worsens until its device is opened, or it is dismissed. */
export function followAlarms(rows, open) {
  for (const { name, alarms } of before ? rows : []) {
    const known = new Map(Object.entries(before.get(name) ?? {}));
    const now = Object.entries(alarms);
    if (now.some(([quantity, level]) => level > (known.get(quantity) ?? 0))) fresh.add(name);
    if (!now.length) fresh.delete(name);
  }
  before = new Map(rows.map((row) => [row.name, row.alarms]));
  if (!document.hidden) fresh.delete(open?.name);
}

export const dismissAlarms = () => fresh.clear();

/** New alarms, and then a line for the other critical ones, unless the page has them `listed`. */
export function alarmBanners(rows, open, listed) {
  const others = rows.filter((row) => row !== open && row.standing === "exceeded");
  const news = others.filter((row) => fresh.has(row.name));
  const shown = news.slice(0, MAX_BANNERS);
  const critical = others.filter((row) => row.critical && !shown.includes(row));
  const unshown = news.length - shown.length;
  return [
    shown.map((row, index) =>
      h(
        `p.banner.${toneOf(row)}`,
        icon(toneOf(row)),
        h(
          "a",
          { href: address({ device: row.name }) },
          h("b", "New: ", h("bdi", row.name), `. ${row.headline}. `),
          unit(row.reason),
          unshown > 0 && index === shown.length - 1 && `. And ${count(unshown, "more new alarm")}`,
        ),
        index === 0 && h("button", "Dismiss"),
      ),
    ),
    critical.length > 0 &&
      !listed &&
      ongoing(critical, open ? "Critical elsewhere: " : "Critical: "),
  ];
}

function ongoing(rows, words) {
  const links = rows
    .slice(0, MAX_NAMED)
    .map(({ name }, index) => [
      index > 0 && ", ",
      h("a", { href: address({ device: name }) }, h("bdi", name)),
    ]);
  const more = rows.length - links.length;
  return h(
    "p.banner.ongoing.exceeded",
    icon("critical"),
    h(
      "span",
      h("b", words),
      links,
      more > 0 && [" and ", h("a", { href: address({ view: "fleet" }) }, `${more} more`)],
    ),
  );
}

/** It begins with the worst alarm, since a tab shows only the first words. */
export function pageTitle(rows, open, section, fleet) {
  const alarmed = rows.filter((row) => row.standing === "exceeded");
  const [worst] = [...alarmed.filter((row) => row.critical && fresh.has(row.name)), ...alarmed];
  const more = alarmed.length > 1 ? ` +${alarmed.length - 1}` : "";
  const isDeaf = fleet.lost || Object.keys(fleet.faults).length > 0;
  const parts = [
    worst && `⚠ ${worst.headline}: ${worst.name}${more}`,
    isDeaf && "Agent fault",
    open ? open !== worst && `${open.name}: ${open.headline}` : section,
    "Airsill",
  ];
  return parts.filter(Boolean).join(" · ");
}
