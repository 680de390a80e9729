// Dates and times in the reader's own zone, and states. The server words everything else.

import { h } from "./dom.js";

/** @type {Intl.DateTimeFormatOptions} */
const DAY = { day: "numeric", month: "short", year: "numeric" };
/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const isPending = (study) => ["receiving", "queued", "running"].includes(study.status);
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const clock = (at) => new Date(at).toLocaleTimeString([], CLOCK);
export const day = (date) => (date ? new Date(`${date}T12:00`).toLocaleDateString([], DAY) : "");

export function moment(at) {
  const date = new Date(at);
  const today = date.toDateString() === new Date().toDateString();
  return `${today ? "Today" : date.toLocaleDateString([], DAY)}, ${clock(at)}`;
}

export const pill = (kind, text = words(kind)) => h(`span.pill.${kind}`, text);

export function statePills(study) {
  return [
    study.report_status && pill(study.report_status),
    study.status !== "reported" && pill(study.status),
    study.held && pill("failed", "Patient conflict"),
    study.fetched && pill("fetched"),
    study.urgent && study.report_status !== "verified" && pill("urgent"),
  ];
}
