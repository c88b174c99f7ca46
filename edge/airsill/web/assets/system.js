// The health of the agent itself.

import { badge, card, h, heading, line } from "./dom.js";
import { signature } from "./incident.js";
import { capital, count, date, duration, facts, number } from "./words.js";

const FAULTS = {
  loop: "The agent has stalled. ",
  broker: "The agent cannot hear the sensors. ",
  store: "The agent cannot save its data. ",
  room: "Some readings are not used. ",
};
// Its title, and the word for it while it fails.
const OUTPUTS = {
  influx: ["Upload to InfluxDB", "Retrying"],
  mqtt: ["Alerts on MQTT", "Refused"],
  calibrations: ["Calibrations", "Refused"],
};
const CLOCKS = { ntp: "Set by NTP", gps: "Set by GPS", system: "This computer's own" };
const ACTIONS = {
  acknowledge: "alert acknowledged",
  silence: "silenced",
  end_silence: "silence ended",
  forget: "forgotten",
};
const FATES = ["uploaded", "waiting", "refused", "evicted", "lost"];

export function faultBanners(fleet) {
  const banner = (words, more) => h("p.banner.attention", h("span", h("b", words), more));
  if (fleet && !fleet.lost) {
    return Object.entries(fleet.faults).map(([name, text]) => banner(FAULTS[name], text));
  }
  const since = fleet ? ` What is shown dates from ${date(fleet.time)}.` : "";
  return banner("The agent is not answering. ", `Check this connection and its service.${since}`);
}

export const problemCount = (fleet) =>
  [...agentChecks(fleet), ...outputChecks(fleet), ...modelChecks(fleet)].filter((c) => !c.ok)
    .length;

export function systemView(fleet) {
  const row = ({ name, ok, pending, text, word = "Fault" }) => {
    const sound = pending ? badge("plain", pending) : badge("within", "OK");
    const known = ok ? sound : badge("attention", word);
    return line(name, text, fleet.lost ? badge("stale", "Unknown") : known);
  };
  const list = (title, ...rows) => card("", title, h("ul.rows", rows));
  const local = h("li", h("small", "No upload is set up. All data stays on this box."));
  const gaveWay = counted(fleet, "forgotten_devices", "forgotten_sensors", "dropped_readings");
  const room = gaveWay && h("li", h("small", `To make room for new names: ${gaveWay}`));
  return [
    h("div.top", h("div", heading("System"), h("p", `The agent on ${fleet.name}`))),
    h(
      "div.cards",
      list("This box", agentChecks(fleet).map(row)),
      list("Outputs", fleet.outputs.length ? outputChecks(fleet).map(row) : local),
      fleet.actions.length > 0 && list("Latest upkeep", fleet.actions.map(actionRow)),
      fleet.models.length > 0 && list("Models", modelChecks(fleet).map(row)),
      (fleet.refusals.length > 0 || room) && list("Not used", fleet.refusals.map(refusalRow), room),
    ),
  ];
}

const counted = ({ ledger }, ...names) =>
  names
    .filter((name) => ledger[name])
    .map((name) => `${number(ledger[name])} ${name.replace("_", " ")}`)
    .join(", ");

function agentChecks(fleet) {
  const { faults, damage, clock } = fleet;
  const messages = counted(fleet, "received", "duplicate", "empty", "rejected");
  const stored = damage || counted(fleet, "evicted_messages") || "Writing";
  const running = `Running for ${duration(fleet.time - fleet.started)}`;
  const time = CLOCKS[clock] ?? "Times may be wrong until NTP or GPS confirms them";
  return [
    { name: "Agent", ok: !faults.loop, text: faults.loop ?? running },
    { name: "Broker", ok: !faults.broker, text: faults.broker ?? (messages || "No messages yet") },
    { name: "Store", ok: !faults.store && !damage, text: faults.store ?? stored },
    { name: "Clock", ok: clock in CLOCKS, text: time, word: "Unconfirmed" },
    ...(fleet.rollout.state === "off" ? [] : [revisionCheck(fleet.rollout)]),
  ];
}

// A pull that waits for a link is no fault: a bus is often without one.
const revisionCheck = ({ revision, state, reason }) => ({
  name: `Revision ${revision || "none"}`,
  ok: state !== "refused",
  pending: { trial: "On trial", waiting: "Waiting" }[state],
  text: reason || "It is the newest that this box has seen",
  word: "Refused",
});

const actionRow = (action) =>
  line([h("bdi", action.device), `: ${ACTIONS[action.kind]}`], capital(signature(action)));

function outputChecks(fleet) {
  return fleet.outputs.map(({ name, ok, error }) => {
    const isNotifier = name.startsWith("notify");
    const [title, word] = isNotifier
      ? [`Notifications (${name})`, "Retrying"]
      : (OUTPUTS[name] ?? [capital(name)]);
    const things = isNotifier ? "notifications" : name === "influx" && "points";
    const sent = things && counted(fleet, ...FATES.map((fate) => `${fate}_${things}`));
    return { name: title, ok, word, text: facts(error, sent) || "Nothing to send yet" };
  });
}

const modelChecks = ({ models }) =>
  models.map(({ name, running, reason, version }) => ({
    name,
    ok: running && !reason,
    text: reason || `Version ${version}`,
    word: running ? "Running" : "Stopped",
  }));

const refusalRow = ({ source, reason, time, at_limit, count: messages }) =>
  line(
    h("bdi", source),
    facts(reason, `last at ${date(time)}`),
    badge(at_limit ? "attention" : "plain", count(messages, "message")),
  );
