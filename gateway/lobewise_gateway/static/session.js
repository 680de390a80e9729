// Whose page this is. It outlasts its session, and never works under another person's.

import { byId } from "./dom.js";
import { wireTokenForm } from "./token-form.js";

const PERSON = document.body.dataset.person;
const lock = /** @type {HTMLDialogElement} */ (byId("session-ended"));
let csrf = document.querySelector("meta[name=csrf-token]").getAttribute("content");
let leaving = false;

export const csrfToken = () => csrf;
export const isLeaving = () => leaving;

/** What one person keeps in this tab. */
export const remember = (key, value) => sessionStorage.setItem(`${PERSON} ${key}`, JSON.stringify(value));
export const recall = (key) => JSON.parse(sessionStorage.getItem(`${PERSON} ${key}`));

/** After a refusal: whether the same person has a session, perhaps a new one from another tab. */
export async function resume() {
  const response = await fetch("/session").catch(() => null);
  if (response?.status === 401 && !lock.open && !leaving) lock.showModal();
  if (!response?.ok) return false;
  const session = await response.json();
  if (session.person !== PERSON) {
    leaving = true;
    document.body.hidden = true;
    location.reload();
    return false;
  }
  csrf = session.csrf;
  lock.close();
  return true;
}

export function leave() {
  leaving = true;
  sessionStorage.clear();
  location.assign("/sign-in");
}

lock.oncancel = (event) => event.preventDefault();
wireTokenForm(resume);
