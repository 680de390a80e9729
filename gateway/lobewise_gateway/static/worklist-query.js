// The reader's worklist, as the list and "Sign and next" both ask for it.

import { get } from "./api.js";
import { recall } from "./session.js";

/** The filters stay out of the address, which would put patients' names in the browser's history. */
export const lastPlace = () => recall("worklist") ?? { filters: { signed: "false", sort: "urgent" }, cursors: [] };

export function listStudies(parameters) {
  const query = Object.entries(parameters).filter(([, value]) => value);
  return get(`/api/v1/studies?${new URLSearchParams(query)}`);
}

/** The first on the list that can be signed, and that no one else has open. */
export async function nextToRead(current) {
  const wanted = { ...lastPlace().filters, search: "", signed: "false", status: "reported" };
  const { items } = await listStudies(wanted);
  return items.find((each) => each.study_instance_uid !== current.study_instance_uid && !each.held && !each.open_by.length);
}
