// The plot and the route, and the moment that is pointed at on both.

import { changed, choices } from "./address.js";
import { SPANS, spanOf } from "./answers.js";
import { h } from "./dom.js";
import { plotCard, timeOnPlot } from "./plot.js";
import { routeCard, timeOnRoute } from "./route.js";

// The steps of the plot by which a key moves the pointer.
const KEYS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -15, PageDown: 15, Home: -1e9, End: 1e9 };

let pointed = null;

export const plotWidth = () => document.querySelector(".plot svg")?.clientWidth || 300;

/** Until the visitor picks one: the quantity of the alarm or notice, or else the first. */
export function chosenPlot({ plots = [], incidents }) {
  const named = (name) => plots.find((plot) => plot.name === name);
  return named(choices().quantity) ?? named(incidents[0]?.alert.quantity) ?? plots[0];
}

export function charts(device, fleet) {
  const plot = chosenPlot(device);
  if (!plot) return [];
  const time = pointed?.device === device.name ? pointed.time : null;
  const spans = SPANS.map((span) =>
    h("a", { href: changed({ span }), "aria-current": span === spanOf(fleet) }, span),
  );
  return [plotCard(plot, device, plotWidth(), spans, time), routeCard(device, plot, time)];
}

/** Follow a mouse, a finger or the keys. True if the pointer has moved. */
export function followPointer(event, device) {
  const before = pointed?.time;
  const time = pointedTime(event, device, before);
  pointed = { device: device.name, time };
  return time !== before;
}

function pointedTime(event, device, before) {
  const picture = event.target.closest("svg.picture");
  if (!picture) return event.type === "pointerdown" ? null : before;
  if (event.type === "keydown") return stepped(event, device, before);
  if (event.type === "focusout") return null;
  // A finger leaves when it is lifted, and what it pointed at should stay.
  if (event.type === "pointerout") {
    return event.pointerType === "touch" || picture.contains(event.relatedTarget) ? before : null;
  }
  const point = new DOMPoint(event.clientX, event.clientY);
  const { x, y } = point.matrixTransform(picture.getScreenCTM().inverse());
  return picture.closest(".plot")
    ? timeOnPlot(chosenPlot(device), device, plotWidth(), x)
    : timeOnRoute(device.route, [x, y]);
}

function stepped(event, { start, step_s, time }, before) {
  if (!(event.key in KEYS) || event.altKey) return before;
  event.preventDefault();
  const [first, last] = [start + step_s / 2, time - step_s / 2];
  return Math.min(last, Math.max(first, (before ?? last) + KEYS[event.key] * step_s));
}
