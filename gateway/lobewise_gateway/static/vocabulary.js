// The signs, clinical values and score titles, as the server put them in the page.

import { byId } from "./dom.js";

export const VOCABULARY = JSON.parse(byId("vocabulary").textContent);

export function labelOf(name) {
  return [...VOCABULARY.signs, ...VOCABULARY.clinical].find((term) => term.name === name)?.label ?? name;
}
