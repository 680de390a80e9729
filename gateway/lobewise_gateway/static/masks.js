// What a reader asks of the masks. All but strokes say first what they will do.

import { action, call, get } from "./api.js";
import { ask } from "./dom.js";

/** @typedef {ReturnType<typeof maskActions>} MaskActions */

/**
 * `change` sends a request based on what `sight` gave, and resolves to whether it was taken.
 * @template Sight
 * @param {string} address
 * @param {(method: string, route: string, body?: object, seen?: Sight) => Promise<boolean | undefined>} change
 * @param {() => Sight} sight
 * @param {(pointMm: number[]) => void} goTo
 */
export function maskActions(address, change, sight, goTo) {
  /** @param {number[]} point @param {string} label @param {string} verb @param {string} fate */
  const wholeLesion = (point, label, verb, fate) =>
    action(async () => {
      const seen = sight();
      goTo(point);
      const { wording: volume } = await get(`${address}/view/lesion?x=${point[0]}&y=${point[1]}&z=${point[2]}`);
      const text = `All ${volume} connected to this point will ${fate}, and the study will be measured again.`;
      const otherwise = "For a part of it, use the brush. History can restore the masks as they are now.";
      if (await ask(`${verb} this lesion?`, [text, otherwise], verb, label === "clear" ? "danger" : "primary")) {
        await change("POST", "masks/edits", { edits: [{ tool: "lesion", label, point_mm: point }] }, seen);
      }
    })();

  return {
    /** @param {object[]} edits */
    edit: (edits) => change("POST", "masks/edits", { edits }),
    /** The new volumes, well before the report has them. @param {object[]} edits @returns {Promise<string[]>} */
    figures: async (edits) => (await (await call("POST", `${address}/masks/edits/check`, { body: { edits } })).json()).effects,
    /** @param {number[]} point */
    drop: (point) => wholeLesion(point, "clear", "Drop", "go"),
    /** @param {number[]} point @param {{key: string, label: string}} kind */
    relabel: (point, { key, label }) => wholeLesion(point, key, "Relabel", `become ${label.toLowerCase()}`),
    /** @param {File} file */
    upload: (file) =>
      action(async () => {
        const seen = sight();
        const { effects } = await (await call("POST", `${address}/lesions/check`, { body: file })).json();
        if (await ask(`Use ${file.name}?`, effects, "Replace")) await change("PUT", "lesions", file, seen);
      })(),
    /** @param {number} version */
    async restore(version) {
      const seen = sight();
      const text = "Its lesions, lobes and fluid come back exactly, as a new version. Answers and the impression stay as they are now.";
      if (await ask(`Restore the masks of version ${version}?`, [text], "Restore")) {
        await change("POST", `masks/restore?version=${version}`, undefined, seen);
      }
    },
  };
}
