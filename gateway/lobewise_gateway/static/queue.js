import { action, call, get, keepFresh } from "./api.js";
import { stageChart, throughputChart } from "./charts.js";
import { conflictCard } from "./conflicts.js";
import { byId, h, refill, table, toast } from "./dom.js";
import { joined, moment, pill, statePills, words } from "./format.js";

const LONG_WAIT_S = 600;
const STATES = ["pending", "delivered", "superseded", "failed"];

const orElse = (items, message, draw) => (items.length ? draw(items) : h("p.empty", message));

function link({ study_instance_uid: uid, accession_number: accession }) {
  return h("a", { href: `/studies/${uid}` }, accession || `…${uid.slice(-12)}`);
}

function button(label, path) {
  const post = action(async () => {
    await call("POST", path);
    await refresh();
  });
  return h("td.number", h("button.small", { onclick: post, "data-path": path }, label));
}

function tiles(queue) {
  const tile = (label, value, alarm) =>
    h(alarm ? ".card.alarm" : ".card", h("span.muted.small", label), h("strong", value));
  const lowDisk = queue.disk_free_bytes < 5 * queue.disk_reserve_bytes;
  return [
    Object.entries(queue.studies).map(([state, n]) => tile(words(state), queue.wording.studies[state], state === "failed" && n)),
    tile("Oldest wait", queue.wording.oldest_wait, queue.oldest_wait_s > LONG_WAIT_S),
    tile("Free disk", queue.wording.disk_free, lowDisk),
  ];
}

function health({ processes, conflicts, failing_sources: sources, models_falling_short: models }) {
  const running = (role) => processes.some((each) => each.role === role && each.alive);
  const faults = [
    !processes.some((each) => each.consuming) && "No worker is consuming",
    !running("scheduler") && "No scheduler",
    !running("listener") && "No listener",
    conflicts.length > 0 && "Images are held apart",
    ...Object.keys(sources).map((name) => `Priors cannot be fetched from ${name}`),
    ...models.map(({ site, name }) =>
      h("a", { href: `/models?${new URLSearchParams({ site })}` }, `The released ${words(name).toLowerCase()} model falls short`),
    ),
  ].filter(Boolean);
  return faults.length ? faults.map((fault) => pill("failed", fault)) : pill("verified", "All running");
}

function processState(process) {
  if (!process.alive) return pill("failed", "Silent");
  if (process.role !== "worker") return pill("verified", "Running");
  if (process.busy) return pill("running", "Analysing");
  return process.consuming ? pill("verified", "Idle") : pill("preliminary", "Not consuming");
}

function processes(all, said) {
  return table(
    ["Name", "Device", "Last heartbeat", "State"],
    all.map((process) => [process.name, process.device, said.heartbeats[process.name], processState(process)]),
  );
}

function studies(heading, cell, label, verb) {
  return (all) =>
    table(
      ["Study", "Site", "Received", heading, ""],
      all.map((study) => [
        link(study),
        study.site,
        moment(study.received_at),
        cell(study),
        study.status !== "running" && button(label, `/api/v1/studies/${study.study_instance_uid}/${verb}`),
      ]),
    );
}

function destinations(all, said) {
  return table(
    ["Destination", ...[...STATES, "oldest pending"].map((state) => h("th.number", words(state)))],
    all.map((each) => [
      each.name,
      ...STATES.map((state) => h("td.number", said.deliveries[each.name][state])),
      h("td.number", said.oldest_pending[each.name]),
    ]),
  );
}

function stuck(all) {
  return table(
    ["Study", "Destination", "State", "Last error", ""],
    all.map(({ delivery, study_instance_uid, accession_number }) => [
      link({ study_instance_uid, accession_number }),
      delivery.destination,
      pill(delivery.state),
      joined(delivery.error, `attempt ${delivery.attempts}`),
      button("Replay", `/api/v1/deliveries/${delivery.id}/replay`),
    ]),
  );
}

const settle = (path, how) =>
  action(async () => {
    await call("POST", path, { body: { action: how } }).finally(refresh);
    toast("Settled.");
  })();

async function load() {
  const queue = await get("/api/v1/queue");
  const said = queue.wording;
  const parts = {
    health: health(queue),
    conflicts: queue.conflicts.map((each) => conflictCard(each, settle)),
    tiles: tiles(queue),
    throughput: throughputChart(queue.throughput),
    stages: orElse(queue.stages, "Nothing has been analysed yet.", (all) => stageChart(all, said.stages)),
    processes: orElse(queue.processes, "No process has reported in.", (all) => processes(all, said)),
    waiting: orElse(queue.waiting, "Nothing is waiting.", studies("State", statePills, "Expedite", "expedite")),
    failures: orElse(queue.failures, "No failures.", studies("Reason", (study) => study.reason, "Retry", "retry")),
    deliveries: [
      orElse(queue.destinations, "No destinations are configured.", (all) => destinations(all, said)),
      queue.stuck_deliveries.length > 0 && stuck(queue.stuck_deliveries),
    ],
  };
  byId("held").hidden = !queue.conflicts.length;
  for (const [id, content] of Object.entries(parts)) refill(byId(id), content);
}

const refresh = keepFresh(load, () => 3000);
