import { byId } from "./dom.js";

const REFUSALS = { 401: "That token is unknown or revoked.", 403: "That token is not for these pages." };

/** Trade the typed token for a session, and then go on. */
export function wireTokenForm(signedIn) {
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  byId("sign-in").onsubmit = async (event) => {
    event.preventDefault();
    const token = field.value.trim().replace(/[^ -~]/g, "?");
    const request = { method: "POST", headers: { Authorization: `Bearer ${token}` } };
    const response = await fetch("/session", request).catch(() => null);
    byId("refusal").textContent = response?.ok ? "" : (REFUSALS[response?.status] ?? "The service cannot be reached.");
    if (!response?.ok) return;
    field.value = "";
    await signedIn();
  };
}
