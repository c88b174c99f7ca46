// One quantity over time: measured means and peaks, gaps, limits, alerts and what models say.

import { card, h, svg } from "./dom.js";
import { capital, clock, exact, number, unit } from "./words.js";

const MARGIN = { left: 44, right: 8, top: 12, bottom: 22 };
// A limit further above the data than this would flatten the curve.
const LIMIT_REACH = 3;
export const TICKS_S = [600, 900, 1800, 3600, 7200, 3 * 3600, 6 * 3600, 12 * 3600, 86400];

/** The time at `x` in the picture. */
export function timeOnPlot(plot, device, width, x) {
  const { start, end, right } = frameOf(plot, device, width);
  return start + ((x - MARGIN.left) / (right - MARGIN.left)) * (end - start);
}

/** Such as "1h mean limit, 2,500 ppm". It adds the plot's unit if its own is another. */
export function limitName({ result, kind, at }, plot) {
  const own = `${exact(result.limit)} ${unit(result.unit)}`;
  const value = result.unit === plot.unit ? own : `${own} = ${number(at)} ${unit(plot.unit)}`;
  return `${result.kind === "ceiling" ? "ceiling" : `${kind} limit`}, ${value}`;
}

export const lowestLimit = ({ limits }) => [...limits].sort((a, b) => a.at - b.at)[0];
export const spellsOf = (plot, { spells }) =>
  spells.filter((one) => one.alert.quantity === plot.name);

/** A small copy of the measured line, with its gaps. */
export function sparkline({ mean }) {
  const values = mean.filter((value) => value != null);
  const [low, high] = [Math.min(0, ...values), Math.max(...values)];
  const point = (row) => [row, (22 - (20 * (mean[row] - low)) / (high - low || 1)).toFixed(1)];
  const d = runs(mean, (value) => value != null)
    .map((run) => path(run.map(point)))
    .join("");
  return svg(
    "svg.spark",
    { viewBox: `0 0 ${mean.length} 24`, preserveAspectRatio: "none", "aria-hidden": true },
    svg("path", { d }),
  );
}

/** `time` is the moment that is pointed at, or null. */
export function plotCard(plot, device, width, spans, time) {
  const frame = frameOf(plot, device, width);
  const near = plot.limits.filter((limit) => limit.at <= frame.high).sort((a, b) => a.at - b.at);
  const spells = spellsOf(plot, device);
  const row = time == null ? -1 : Math.floor((time - device.start) / device.step_s);
  const isPointed = row >= 0 && row < plot.mean.length;
  const picture = svg(
    "svg.picture",
    {
      viewBox: `0 0 ${width} ${frame.height}`,
      role: "img",
      tabindex: 0,
      "aria-label": `${plot.label} over time. The arrow keys read it out`,
    },
    gaps(plot, frame),
    spells.map(({ start, end }) =>
      band("episode", start, Math.min(end ?? Infinity, frame.now), frame),
    ),
    axes(frame),
    plot.models.map((model) => modelled(model, frame)),
    measured(plot, frame),
    limits(near, plot, frame),
    frame.end > frame.now && [
      rule("now", frame.now, frame),
      svg("text.middle", { x: frame.x(frame.now), y: 8 }, "now"),
    ],
    isPointed && rule("pointer", frame.middle(row), frame),
  );
  const lowest = lowestLimit(plot);
  const legend = h(
    "small.legend",
    h("span.key.mean", "Measured"),
    plot.gap.includes(true) && h("span.key.gap", "Gap"),
    plot.models.map(({ kind }) => h("span.key.model", `Modelled ${kind}, 90% interval`)),
    spells.length > 0 && h("span.key.episode", "Alert open"),
    lowest && !near.length && h("span", `Off the scale: ${limitName(lowest, plot)}`),
  );
  const level = `mean ${number(plot.mean[row])}, peak ${number(plot.peak[row])} ${unit(plot.unit)}`;
  const reading =
    isPointed && `${clock(frame.middle(row))}: ${plot.mean[row] == null ? "no data" : level}`;
  const title = [
    plot.label,
    h("small", unit(plot.unit)),
    h("nav.choices", { "aria-label": "Time shown" }, spans),
  ];
  return card("plot", title, h("output", reading), picture, legend);
}

function frameOf(plot, { start, step_s, view }, width) {
  const height = width > 500 ? 316 : 220;
  const rows = plot.models.flatMap((model) => model.rows);
  const values = [...plot.peak, ...rows.flatMap((row) => row.slice(1))].filter((v) => v != null);
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const above = Math.min(...plot.limits.map((limit) => limit.at).filter((at) => at > most));
  const passed = plot.limits.some((limit) => limit.at <= most);
  const top = above <= most * (passed ? 1.3 : LIMIT_REACH) ? above : most || 1;
  const step = roundStep((top - least) / 6);
  const [low, high] = [least, top * 1.12];
  const end = Math.max(view.time, ...rows.map((row) => row[0] + (view.time - start) / 100));
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  return {
    start,
    end,
    low,
    high,
    step,
    step_s,
    height,
    right,
    bottom,
    now: view.time,
    middle: (row) => start + (row + 0.5) * step_s,
    x: (time) =>
      +(MARGIN.left + (Math.max(0, time - start) / (end - start)) * (right - MARGIN.left)).toFixed(
        1,
      ),
    y: (value) => +(bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top)).toFixed(1),
  };
}

export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

export function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, n) => (first + n) * step);
}

/** The unbroken stretches of `items` that pass `test`, each as a list of indices. */
function runs(items, test) {
  const found = [];
  items.forEach((item, index) => {
    if (!test(item)) return;
    if (found.at(-1)?.at(-1) === index - 1) found.at(-1).push(index);
    else found.push([index]);
  });
  return found;
}

const path = (points) => `M${points.join("L")}h0`;
const rule = (kind, time, { x, bottom }) =>
  svg(`path.${kind}`, { d: `M${x(time)},${MARGIN.top}V${bottom}` });
const band = (kind, from, to, { x, bottom }) =>
  svg(`rect.${kind}`, {
    x: x(from),
    width: Math.max(1, x(to) - x(from)),
    y: MARGIN.top,
    height: bottom - MARGIN.top,
  });

function axes({ x, y, start, end, low, high, step, right, height }) {
  const tick_s = TICKS_S.find((s) => x(start + s) - x(start) >= 64) ?? end - start;
  return [
    multiples(step, low, high).map((value) => [
      svg("path.grid", { d: `M${MARGIN.left},${y(value)}H${right}` }),
      svg(
        "text.end",
        { x: MARGIN.left - 6, y: y(value) + 4 },
        high >= 20000 && value ? `${exact(value / 1000)}k` : exact(value),
      ),
    ]),
    multiples(tick_s, start, end)
      .filter((time) => x(time) < right - 10)
      .map((time) => svg("text.middle", { x: x(time), y: height - 5 }, clock(time))),
  ];
}

function gaps({ gap, mean }, frame) {
  const marked = (text, test) =>
    runs([...gap.keys()], (row) => gap[row] && test(mean[row])).map((run) => {
      const [from, to] = [run[0], run.at(-1) + 1].map((row) => frame.middle(row - 0.5));
      const place = { x: (frame.x(from) + frame.x(to)) / 2, y: frame.bottom - 8 };
      const hasRoom = frame.x(to) - frame.x(from) > 52;
      return [band("gap", from, to, frame), hasRoom && svg("text.middle", place, text)];
    });
  return [
    marked("no data", (value) => value == null),
    marked("in doubt", (value) => value != null),
  ];
}

function measured({ mean, peak }, { x, y, middle }) {
  return runs(mean, (value) => value != null).map((run) => {
    const along = (values) => run.map((row) => [x(middle(row)), y(values[row])]);
    const line = along(mean);
    return [
      svg("path.area", { d: `${path(line)}V${y(0)}H${line[0][0]}Z` }),
      svg("path.peak", { d: `${path([...along(peak), ...[...line].reverse()])}Z` }),
      svg("path.mean", { d: path(line) }),
    ];
  });
}

function modelled({ rows }, { x, y }) {
  const able = runs(rows, (row) => row[1] != null);
  const [time, value, lower, upper] = rows.at(-1);
  return [
    able.map((run) => {
      const along = (column) => run.map((index) => [x(rows[index][0]), y(rows[index][column])]);
      return [
        svg("path.interval", { d: `${path([...along(3), ...along(2).reverse()])}Z` }),
        svg("path.model", { d: path(along(1)) }),
      ];
    }),
    value != null && [
      svg("path.whisker", { d: `M${x(time)},${y(lower)}V${y(upper)}` }),
      svg("circle.newest", { cx: x(time), cy: y(value), r: 3.5 }),
    ],
  ];
}

/** The names lie on top of all the lines, and one is left out where it has no room. */
function limits(near, plot, { y, right }) {
  let labelled = Infinity;
  const names = near.map((limit) => {
    if (labelled - y(limit.at) <= 14) return null;
    labelled = y(limit.at);
    const place = { x: MARGIN.left + 6, y: labelled - 4 };
    return svg("text.threshold", place, capital(limitName(limit, plot)));
  });
  const lines = near.map(({ at }) =>
    svg("path.threshold", { d: `M${MARGIN.left},${y(at)}H${right}` }),
  );
  return [lines, names];
}
