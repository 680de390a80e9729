// Talk to the gateway, and keep a page up to date.

import { byId, toast } from "./dom.js";
import { csrfToken, isLeaving, leave, resume } from "./session.js";

export const hasRole = (role) => document.body.dataset.roles.split(" ").includes(role);

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * A body that is not a file goes as JSON. Anything but success or 304 throws a Problem.
 * @param {string} method @param {string} path
 * @param {{body?: unknown, headers?: Record<string, string>}} [options]
 */
export async function call(method, path, { body, headers } = {}) {
  const type = body instanceof Blob ? "application/octet-stream" : "application/json";
  const send = (csrf) =>
    fetch(path, {
      method,
      body: body instanceof Blob ? body : JSON.stringify(body),
      headers: { "X-CSRF-Token": csrf, ...(body && { "Content-Type": type }), ...headers },
    }).catch(() => {
      throw new Problem(0, "The service cannot be reached.");
    });
  let response = await send(csrfToken());
  if ([401, 403].includes(response.status)) {
    if (!(await resume())) throw new Problem(401, "Your session had ended.");
    response = await send(csrfToken());
  }
  if (response.status >= 400) {
    const problem = await response.json().catch(() => ({ detail: `Error ${response.status}.` }));
    throw new Problem(response.status, problem.detail);
  }
  return response;
}

export const get = async (path) => (await call("GET", path)).json();

/** An event handler whose failure the user gets to read. */
export function action(work) {
  return async (event) => {
    try {
      return await work(event);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      toast(error.message, "error");
    }
  };
}

/**
 * Refresh now, and again and again while the tab is in view. Returns a way to refresh at once.
 * Pages do not long-poll: a browser allows six connections to a host, and readers open many tabs.
 */
export function keepFresh(refresh, pauseMs) {
  let timer;
  async function again() {
    try {
      await refresh();
      byId("offline").hidden = true;
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      byId("offline").hidden = false;
    } finally {
      clearTimeout(timer);
      timer = setTimeout(() => document.hidden || again(), pauseMs());
    }
  }
  document.addEventListener("visibilitychange", () => document.hidden || again());
  again();
  return again;
}

byId("sign-out").onclick = action(async () => {
  await call("DELETE", "/session").catch((error) => error.status === 401 || Promise.reject(error));
  if (!isLeaving()) leave();
});
