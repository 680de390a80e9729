import { byId } from "./dom.js";

const REFUSALS = { 401: "That token is unknown or revoked.", 403: "That token is not for these pages." };

byId("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  const token = byId("token").value.trim().replace(/[^ -~]/g, "?");
  const request = { method: "POST", headers: { Authorization: `Bearer ${token}` } };
  const response = await fetch("/session", request).catch(() => null);
  if (!response?.ok) {
    byId("refusal").textContent = REFUSALS[response?.status] ?? "The service cannot be reached.";
    return;
  }
  // Only our own pages, so that a crafted link cannot send a reader elsewhere.
  const next = new URLSearchParams(location.search).get("next");
  location.replace(/^\/(queue|models|studies\/[0-9.]+)$/.test(next) ? next : "/");
};
