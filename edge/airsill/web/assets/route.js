// The route, coloured against a limit, with its times, stops and alerts. It needs no base map.

import { card, h, svg } from "./dom.js";
import { TICKS_S, limitName, lowestLimit, multiples, roundStep, spellsOf } from "./plot.js";
import { clock, duration, unit } from "./words.js";

const [WIDTH, HEIGHT, PAD] = [340, 280, 30];
const METRES_PER_DEGREE = 111_195;
// A box that never leaves a square of this size has no route.
const LEAST_M = 100;
const STANDING_M_S = 0.5;
const STOP_S = 30;
const MAX_TIMES = 6;
// From low to high, each with the share of the limit that it reaches. No green: it is no verdict.
const BANDS = [
  { name: "low", upTo: 0.5, words: "Under half" },
  { name: "near", upTo: 1, words: "Under" },
  { name: "over", upTo: 2, words: "Over" },
  { name: "far", upTo: Infinity, words: "Over twice" },
];
const UNMEASURED = { name: "unmeasured", words: "Not measured" };
const UNJUDGED = { name: "unjudged", words: "Measured" };

/** `time` is the moment that is pointed at, or null. */
export function routeCard(device, plot, time) {
  const map = mapOf(device.route);
  if (!map) return null;
  const limit = lowestLimit(plot);
  const legs = map.fixes.map((fix) => ({ fix, band: bandOf(plot.along_route[fix.row], limit) }));
  // Where the bus passed twice, the higher level lies on top.
  const bands = [UNMEASURED, UNJUDGED, ...BANDS].filter((b) => legs.some(({ band }) => band === b));
  const strokes = bands.map((band) => {
    const own = legs.filter((leg) => leg.band === band);
    const d = own.map(({ fix }) => `M${map.byRow[fix.row - 1]?.at ?? fix.at}L${fix.at}`).join("");
    return svg(`path.leg.${band.name}`, { d });
  });
  const alerts = spellsOf(plot, device)
    .map((spell) => ({ spell, fix: map.fixAt(spell.start) }))
    .filter(({ fix }) => fix);
  const [stops, pointed] = [stopsOf(map), time != null && map.fixAt(time)];
  const picture = svg(
    "svg.picture",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Route, by ${plot.label}` },
    strokes,
    stops.map(({ fix, seconds }) =>
      dot("stop", fix, 2.2, svg("title", `Stood ${duration(seconds)} from ${clock(fix.time)}`)),
    ),
    dot("here", map.fixes.at(-1), 5.5),
    times(map, alerts),
    alerts.map(({ spell, fix }) => alertMark(fix, spell)),
    pointed && dot("pointer", pointed, 9),
    scaleBar(map.scale),
  );
  const legend = h(
    "small.legend",
    bands.map(({ name, words }) => h(`span.key.${name}`, words)),
    stops.length > 0 && h("span.key.stop", "Stop"),
    alerts.length > 0 && h("span.key.mark", "Alert began"),
    h("span.key.here", "Last position"),
  );
  const against = limit ? `against the ${limitName(limit, plot)}` : "has no limit";
  return card("route", ["Route", h("small", `${plot.label} ${against}`)], picture, legend);
}

/** When the bus was nearest to a point of the picture. */
export function timeOnRoute(route, point) {
  const away = (fix) => distance(fix.at, point);
  return mapOf(route).fixes.reduce((best, fix) => (away(fix) <= away(best) ? fix : best)).time;
}

const distance = ([x1, y1], [x2, y2]) => Math.hypot(x1 - x2, y1 - y2);

function bandOf(level, limit) {
  if (level == null) return UNMEASURED;
  return limit ? BANDS.find(({ upTo }) => level <= upTo * limit.at) : UNJUDGED;
}

/** Each fix's row, time and place in the picture. Null if they make no route. */
function mapOf(route) {
  const points = projected(route);
  const [xs, ys] = [0, 1].map((axis) => points.filter(Boolean).map((point) => point[axis]));
  const [wide, tall] = [xs, ys].map((all) => Math.max(...all) - Math.min(...all));
  if (Math.max(wide, tall) < LEAST_M) return null;
  const scale = Math.min((WIDTH - 2 * PAD) / wide, (HEIGHT - 2.5 * PAD) / tall);
  const [midX, midY] = [Math.min(...xs) + wide / 2, Math.min(...ys) + tall / 2];
  const place = ([x, y]) => [
    WIDTH / 2 + (x - midX) * scale,
    (HEIGHT - PAD / 2) / 2 - (y - midY) * scale,
  ];
  const { start, step_s } = route;
  const byRow = points.map(
    (metres, row) =>
      metres && {
        row,
        metres,
        time: start + (row + 0.5) * step_s,
        at: place(metres).map((v) => +v.toFixed(1)),
      },
  );
  const fixAt = (time) => {
    const row = Math.floor((time - start) / step_s);
    return byRow[row] ?? byRow[row - 1];
  };
  return { scale, step_s, byRow, fixes: byRow.filter(Boolean), fixAt };
}

/** Metres east and north of the first fix; null where there was none. */
function projected({ lat, lon }) {
  const first = lat.findIndex((value, row) => value != null && lon[row] != null);
  const shrink = Math.cos((lat[first] * Math.PI) / 180);
  return lat.map((north, row) => {
    if (north == null || lon[row] == null) return null;
    const east = ((lon[row] - lon[first] + 540) % 360) - 180;
    return [east * shrink * METRES_PER_DEGREE, (north - lat[first]) * METRES_PER_DEGREE];
  });
}

/** Where it stood for `STOP_S` or more, and for longer than its GPS usually takes to report. */
function stopsOf({ byRow, fixes, step_s }) {
  const stays = [];
  for (const fix of fixes) {
    const before = byRow[fix.row - 1];
    const stood = before && distance(before.metres, fix.metres) < STANDING_M_S * step_s;
    if (stood) stays.at(-1).seconds += step_s;
    else stays.push({ fix, seconds: step_s });
  }
  const usual_s = stays.map(({ seconds }) => seconds).sort((a, b) => a - b)[stays.length >> 1];
  return stays.filter(({ seconds }) => seconds >= Math.max(STOP_S, 2 * usual_s));
}

const dot = (kind, { at: [cx, cy] }, r, ...more) => svg(`circle.${kind}`, { cx, cy, r }, more);

function alertMark({ at }, { start, text }) {
  return svg(
    "g.mark",
    { transform: `translate(${at})` },
    svg("title", `${clock(start)}: ${unit(text)}`),
    svg("path", { d: "M0,-9L9,7H-9Z" }),
    svg("path.sign", { d: "M0,-3V1M0,4v.1" }),
  );
}

/** The times of the alerts, of both ends and of some round hours, as far as there is room. */
function times({ fixes, fixAt }, alerts) {
  const [first, last] = [fixes[0], fixes.at(-1)];
  const tick_s = TICKS_S.find((s) => (last.time - first.time) / s <= MAX_TIMES);
  const wanted = [
    ...alerts.map(({ spell, fix }) => [fix, spell.start, "alarm"]),
    [last, last.time],
    [first, first.time],
    ...multiples(tick_s, first.time, last.time).map((time) => [fixAt(time), time]),
  ];
  const taken = [];
  return wanted.map(([fix, time, kind = ""]) => {
    if (!fix) return null;
    const [x, y] = fix.at;
    if (taken.some(([x2, y2]) => Math.abs(x - x2) < 46 && Math.abs(y - y2) < 26)) return null;
    taken.push(fix.at);
    return [dot("time", fix, 1.8), svg(`text.middle.time.${kind}`, { x, y: y - 13 }, clock(time))];
  });
}

function scaleBar(scale) {
  const metres = roundStep(40 / scale);
  const text = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
  return [
    svg("path.scale", { d: `M12,${HEIGHT - 16}v4h${metres * scale}v-4` }),
    svg("text", { x: 18 + metres * scale, y: HEIGHT - 11 }, text),
    svg("text.end", { x: WIDTH - 12, y: HEIGHT - 11 }, "N ↑"),
  ];
}
