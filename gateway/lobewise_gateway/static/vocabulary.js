// The signs, clinical values, segments and downloads, as the server put them in the page.

import { byId } from "./dom.js";

export const VOCABULARY = JSON.parse(byId("vocabulary").textContent);
