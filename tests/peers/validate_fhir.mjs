// Prints what Medplum's R4 validator finds in the Bundle on standard input, as a JSON list.
import { readFileSync } from "node:fs";
import { indexStructureDefinitionBundle, validateResource } from "../../.peers/node_modules/@medplum/core/dist/esm/index.mjs";

for (const name of ["types", "resources"]) {
  const path = `../../.peers/node_modules/@medplum/definitions/dist/fhir/r4/profiles-${name}.json`;
  indexStructureDefinitionBundle(JSON.parse(readFileSync(new URL(path, import.meta.url))));
}
// As a server does first: point each reference at its entry. One that has none is then found.
const text = readFileSync(0, "utf8");
const kinds = new Map(JSON.parse(text).entry.map((e) => [e.fullUrl, e.resource.resourceType]));
const bundle = JSON.parse(text, (key, value) =>
  key === "reference" ? `${kinds.get(value)}/${value.split(":").pop()}` : value,
);
const issues = [bundle, ...bundle.entry.map((entry) => entry.resource)].flatMap((resource) => {
  try {
    return validateResource(resource);
  } catch (error) {
    return error.outcome.issue;
  }
});
console.log(JSON.stringify(issues));
