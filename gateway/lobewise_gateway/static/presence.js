// Tell colleagues that this study is open here, and show who else has it open.

import { call, keepFresh } from "./api.js";
import { h, refill } from "./dom.js";
import { pill } from "./format.js";
import { csrfToken } from "./session.js";

export function presence(address) {
  const element = h("p", { id: "presence" });
  const announce = async () => {
    const response = await call("PUT", `${address}/presence`).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    const names = response ? await response.json() : [];
    refill(element, names.map((name) => pill("running", `Also open: ${name}`)));
  };
  keepFresh(announce, () => 15000);
  addEventListener("pagehide", () => {
    fetch(`${address}/presence`, { method: "DELETE", keepalive: true, headers: { "X-CSRF-Token": csrfToken() } }).catch(() => {});
  });
  return element;
}
