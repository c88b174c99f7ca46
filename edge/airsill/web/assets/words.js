// Figures and times as people read them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const HUNDREDTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const EXACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9) return value.toExponential(1);
  if (size < 0.01) return value > 0 ? "< 0.01" : "0";
  return (size >= 100 ? WHOLE : size >= 1 ? TENTHS : HUNDREDTHS).format(value);
}

/** For a column, in which "11" would not line up with "11.3". */
export const padded = (value) =>
  number(value)
    .replace(/^-?\d\d?$/, "$&.0")
    .replace(/^0\.\d$/, "$&0");
/** A limit keeps the digits that its guideline gives it. */
export const exact = (value) => EXACT.format(value);
export const percent = (fraction) => `${Math.floor(100 * fraction + 1e-6)}%`;
export const unit = (text) => text.replaceAll("ug/", "µg/").replaceAll("/m3", "/m³");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;
export const facts = (...texts) => texts.flat().filter(Boolean).join(" · ");

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${TENTHS.format(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export const heard = ({ last_seen }, now) =>
  last_seen == null ? "Not heard live yet" : `Last heard ${duration(now - last_seen)} ago`;

let zone, clockFormat, dayFormat, dateFormat;

export function useZone(timeZone) {
  if (zone === timeZone) return;
  zone = timeZone;
  const clock = { timeZone, hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { day: "numeric", month: "short", year: "numeric" };
  clockFormat = new Intl.DateTimeFormat("en-GB", clock);
  dayFormat = new Intl.DateTimeFormat("en-GB", { timeZone, ...day });
  dateFormat = new Intl.DateTimeFormat("en-GB", { ...clock, ...day });
}

export const clock = (time) => clockFormat.format(time * 1000);
export const date = (time) => dateFormat.format(time * 1000);
/** The time of day, with the date unless it is that of `now`. */
export const when = (time, now) => (dayOf(time) === dayOf(now) ? clock : date)(time);
const dayOf = (time) => dayFormat.format(time * 1000);

const LONG_DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
/** Of a date like "2026-03-31". */
export const longDay = (day) => LONG_DAY.format(new Date(day));
