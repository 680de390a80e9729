// Values as people read them.

import { h } from "./dom.js";

const NONE = "–";
const DAY = { day: "numeric", month: "short", year: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const isPending = (study) => ["receiving", "queued", "running"].includes(study.status);
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const midSentence = (text) => text.charAt(0).toLowerCase() + text.slice(1);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const clock = (at) => new Date(at).toLocaleTimeString([], CLOCK);
export const day = (date) => (date ? new Date(`${date}T12:00`).toLocaleDateString([], DAY) : "");

export function moment(at) {
  const date = new Date(at);
  const today = date.toDateString() === new Date().toDateString();
  return `${today ? "Today" : date.toLocaleDateString([], DAY)}, ${clock(at)}`;
}

export function number(value, digits = 0, signDisplay = "auto") {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay };
  return value == null ? NONE : value.toLocaleString([], options);
}

export const millilitres = (value) => number(value, value >= 0.05 && value < 10 ? 1 : 0);
export const percent = (value) => (value == null ? NONE : `${number(value, 1)}%`);

/** No model here can be certain, so rounding never shows 0% or 100%. */
export function chance(probability) {
  const whole = Math.round(100 * probability);
  return whole < 1 ? "<1%" : whole > 99 ? ">99%" : `${whole}%`;
}

export function duration(seconds) {
  if (seconds < 90) return `${number(seconds, seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${number(seconds / 60)} min` : `${number(seconds / 3600, 1)} h`;
}

/** DICOM's FAMILY^GIVEN^MIDDLE, with any ideographic or phonetic forms after "=". */
export function personName(name) {
  const forms = name.split("=").map((form) => {
    const [family, ...others] = form.split("^");
    return [family, others.filter(Boolean).join(" ")].filter(Boolean).join(", ");
  });
  return forms.filter(Boolean).join(" / ") || "No name";
}

export const pill = (kind, text = words(kind)) => h(`span.pill.${kind}`, text);

export function statePills(study) {
  return [
    study.report_status && pill(study.report_status),
    study.status !== "reported" && pill(study.status),
    study.urgent && study.report_status !== "verified" && pill("urgent"),
  ];
}
