import { action, call, get, keepFresh } from "./api.js";
import { stageChart, throughputChart } from "./charts.js";
import { byId, h, refill, table } from "./dom.js";
import { duration, joined, moment, number, pill, statePills, words } from "./format.js";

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
    Object.entries(queue.studies).map(([state, n]) => tile(words(state), number(n), state === "failed" && n)),
    tile("Oldest wait", queue.studies.queued ? duration(queue.oldest_wait_s) : "–", queue.oldest_wait_s > LONG_WAIT_S),
    tile("Free disk", `${number(queue.disk_free_bytes / 2 ** 30, 1)} GiB`, lowDisk),
  ];
}

function health({ processes }) {
  const running = (role) => processes.some((each) => each.role === role && each.alive);
  const faults = [
    !processes.some((each) => each.consuming) && "No worker is consuming",
    !running("scheduler") && "No scheduler",
    !running("listener") && "No listener",
  ].filter(Boolean);
  return faults.length ? faults.map((fault) => pill("failed", fault)) : pill("verified", "All running");
}

function processState(process) {
  if (!process.alive) return pill("failed", "Silent");
  if (process.role !== "worker") return pill("verified", "Running");
  if (process.busy) return pill("running", "Analysing");
  return process.consuming ? pill("verified", "Idle") : pill("preliminary", "Not consuming");
}

function processes(all) {
  const ago = (at) => `${duration(Math.max(Date.now() - new Date(at), 0) / 1000)} ago`;
  return table(
    ["Name", "Device", "Last heartbeat", "State"],
    all.map((process) => [process.name, process.device, ago(process.seen_at), processState(process)]),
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

function destinations(all) {
  return table(
    ["Destination", ...[...STATES, "oldest pending"].map((state) => h("th.number", words(state)))],
    all.map((each) => [
      each.name,
      ...STATES.map((state) => h("td.number", number(each.deliveries[state]))),
      h("td.number", each.deliveries.pending ? duration(each.oldest_pending_s) : "–"),
    ]),
  );
}

function stuck(all) {
  return table(
    ["Study", "Destination", "State", "Last error", ""],
    all.map(({ delivery, ...study }) => [
      link(study),
      delivery.destination,
      pill(delivery.state),
      joined(delivery.error, `attempt ${delivery.attempts}`),
      button("Replay", `/api/v1/deliveries/${delivery.id}/replay`),
    ]),
  );
}

async function load() {
  const queue = await get("/api/v1/queue");
  const parts = {
    health: health(queue),
    tiles: tiles(queue),
    throughput: throughputChart(queue.throughput),
    stages: orElse(queue.stages, "Nothing has been analysed yet.", stageChart),
    processes: orElse(queue.processes, "No process has reported in.", processes),
    waiting: orElse(queue.waiting, "Nothing is waiting.", studies("State", statePills, "Expedite", "expedite")),
    failures: orElse(queue.failures, "No failures.", studies("Reason", (study) => study.reason, "Retry", "retry")),
    deliveries: [
      orElse(queue.destinations, "No destinations are configured.", destinations),
      queue.stuck_deliveries.length > 0 && stuck(queue.stuck_deliveries),
    ],
  };
  for (const [id, content] of Object.entries(parts)) refill(byId(id), content);
}

const refresh = keepFresh(load, () => 3000);
