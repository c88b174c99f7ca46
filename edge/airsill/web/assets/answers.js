// What the agent has answered. An answer that is overdue is no longer believed.

import { address, changed, choices, replaceAddress } from "./address.js";

export const POLL_MS = 2000;
export const SPANS = ["1h", "3h", "8h", "24h"];
const PATIENCE_MS = 8000;
const HISTORY_MS = 15_000;

const last = { fleet: null, device: null, history: null, answered: 0, failed: false };
let round = 0;

export const spanOf = (fleet) => SPANS.find((span) => span === choices().span) ?? fleet.span;
export const isLost = () => last.failed || Date.now() - last.answered > PATIENCE_MS + POLL_MS;

/** A document, or `refusal` with the agent's words. Throws if the agent does not answer. */
async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  return reply.ok ? reply.json() : { refusal: await reply.text() };
}

/** Ask for what the address needs. False if a later call has taken over meanwhile. */
export async function refresh() {
  const mine = ++round;
  let news = { failed: true };
  try {
    const fleet = await get("api/fleet");
    if (fleet.refusal != null) throw new Error(fleet.refusal);
    // A box that watches one bus opens on that bus.
    if (!choices().device && !choices().view && fleet.devices.length === 1) {
      replaceAddress(changed({ device: fleet.devices[0].name }));
    }
    const more = choices().view === "history" ? await askHistory() : await askDevice(fleet);
    news = { fleet, device: null, ...more, answered: Date.now(), failed: false };
  } catch {
    // The page says so, and tries again.
  }
  if (mine === round) Object.assign(last, news);
  return mine === round;
}

async function askDevice(fleet) {
  const name = choices().device;
  if (!fleet.devices.some((row) => row.name === name)) return {};
  const device = await get(`api/device?${new URLSearchParams({ name, span: spanOf(fleet) })}`);
  return device.refusal == null ? { device } : {};
}

const historyQuery = () => address({ name: choices().device, day: choices().day }).slice(1);

async function askHistory() {
  const [known, query] = [last.history, historyQuery()];
  if (known?.query === query && known.complete && Date.now() < known.asked + HISTORY_MS) return {};
  return { history: { ...(await get(`api/history?${query}`)), query, asked: Date.now() } };
}

/** The answers that belong to the address, or what remains true of them without the agent. */
export function believed() {
  const device = last.device?.name === choices().device ? last.device : null;
  const history = last.history?.query === historyQuery() ? last.history : null;
  if (!isLost()) return { fleet: last.fleet, device, history };
  return {
    fleet: last.fleet && lostFleet(last.fleet),
    device: device && lostDevice(device),
    history,
  };
}

// The agent judges everything else. Only the browser can know that it has stopped answering.
const UNHEARD = {
  standing: "stale",
  headline: "No data",
  reason: "The agent has stopped answering",
};
const doubted = (item) => (item.standing === "exceeded" ? item : { ...item, ...UNHEARD });
const blank = (figure) => ({ ...figure, value: null });

function lostFleet(fleet) {
  const devices = fleet.devices.map((row) => ({ ...doubted(row), levels: row.levels.map(blank) }));
  return { ...fleet, lost: true, devices };
}

function lostDevice(device) {
  const unknown = { verdict: "unknown", on_track: false, reason: "" };
  const limits = device.limits.map((limit) =>
    limit.result.verdict === "exceeded"
      ? limit
      : { ...limit, result: { ...limit.result, ...unknown } },
  );
  return {
    ...doubted(device),
    current: false,
    limits,
    quantities: device.quantities.map(doubted).map(blank),
    sensor_states: device.sensor_states.map(() => "unknown"),
  };
}
