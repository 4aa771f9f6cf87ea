// The least that a plugin host in Node can be: a thread and a QuickJS for each plugin, JSON in and
// out, storage in a Map. It validates nothing, records nothing and confines nothing.
//
// Reads one job as JSON from standard input, and prints what it measured.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Worker } from "node:worker_threads";

const job = JSON.parse(readFileSync(0, "utf8"));
const stored = new Map(Object.entries(job.stored).map(([k, v]) => [k, JSON.stringify(v)]));

async function activate() {
  const worker = new Worker(new URL("worker.js", import.meta.url), { workerData: job.source });
  await once(worker, "message");
  let settle;
  worker.on("message", ({ call, key, effects }) => {
    if (effects) settle(JSON.parse(effects));
    else worker.postMessage({ call, reply: `{"version":1,"value":${stored.get(key)}}` });
  });
  return (context) =>
    new Promise((resolve) => {
      settle = resolve;
      worker.postMessage({ context: JSON.stringify(context) });
    });
}

async function resolve(plugins, url) {
  const request = { uris: [url], saveDir: "/downloads", headers: [], sourceUrl: url };
  const metadata = [];
  for (const plugin of plugins) {
    const effects = await plugin(request);
    Object.assign(request, ...effects.patches);
    metadata.push(effects.metadata);
  }
  return [request.uris, metadata];
}

function pssKib() {
  return Number(/Pss:\s+(\d+)/.exec(readFileSync("/proc/self/smaps_rollup", "utf8"))[1]);
}

const seconds = [];
const outputs = [];
const plugins = [];
const emptyKib = pssKib();
for (let count = 0; count < job.chain; count++) plugins.push(await activate());
for (const url of job.urls) {
  const began = performance.now();
  outputs.push(await resolve(job.chain ? plugins : [await activate()], url));
  seconds.push((performance.now() - began) / 1000);
}
const result = JSON.stringify({ seconds, outputs, kib: pssKib() - emptyKib });
process.stdout.write(result, () => process.exit());
