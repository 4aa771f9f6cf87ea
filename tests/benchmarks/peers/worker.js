// One plugin of the Node host.

import { parentPort, workerData } from "node:worker_threads";
import { getQuickJS } from "quickjs-emscripten";

const SDK = `
let handler, calls = 0;
const waiting = new Map();
const hooks = { beforeCreate(given) { handler = given; } };
const storage = {
  get: (key) => new Promise((resolve) => { waiting.set(++calls, resolve); ask(calls, key); }),
};
globalThis.answer = (reply, call) => { waiting.get(call)(JSON.parse(reply)); waiting.delete(call); };
globalThis.enter = async (json) => {
  const ctx = JSON.parse(json), patches = [], metadata = {};
  ctx.update = (patch) => patches.push(patch);
  ctx.metadata = { set(key, value) { metadata[key] = value; } };
  try { await handler(ctx); } catch (error) { metadata.error = String(error); }
  leave(JSON.stringify({ patches, metadata }));
};
`;

const vm = (await getQuickJS()).newContext();
function offer(name, toMessage) {
  const post = (...args) => void parentPort.postMessage(toMessage(...args));
  vm.setProp(vm.global, name, vm.newFunction(name, post));
}
offer("ask", (call, key) => ({ call: vm.getNumber(call), key: vm.getString(key) }));
offer("leave", (effects) => ({ effects: vm.getString(effects) }));
vm.unwrapResult(vm.evalCode(SDK + workerData)).dispose();
const [enter, answer] = ["enter", "answer"].map((name) => vm.getProp(vm.global, name));

parentPort.on("message", ({ context, call, reply }) => {
  const args = context ? [vm.newString(context)] : [vm.newString(reply), vm.newNumber(call)];
  vm.unwrapResult(vm.callFunction(context ? enter : answer, vm.undefined, args)).dispose();
  for (const arg of args) arg.dispose();
  vm.runtime.executePendingJobs().dispose();
});
parentPort.postMessage("ready");
