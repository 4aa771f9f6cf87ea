// Guest code runs only inside an entry, and at most one is open. Everything the guest starts is
// charged to that entry, and ends or is set aside with it.

import { toJson } from "./bridge.js";
import { describeThrown, isOutOfMemory } from "./errors.js";

export let openEntry = null;

export class Entry {
  // Capability calls by number: those the supervisor has, and those waiting for a free slot.
  sent = new Map();
  queued = new Map();
  // Why calls are refused from now on, or null.
  refusal = null;
  // Whether the calls that its handler left behind have been sorted out.
  abandoned = false;
  // The `Exit` message's members as JSON, once they are known.
  outcome = null;
  failed = false;
  exhausted = false;
  // A hook's `ctx.signal`.
  signal = null;
  // The timers that a `RunTimers` has yet to fire.
  dueTimers = null;
  // The ids of timers that end with it.
  deadlines = null;

  constructor(message, { background = false, lingers = false }) {
    this.kind = message.kind;
    this.id = message.invocationId;
    this.idJson = toJson(message.invocationId);
    // The namespaces that it may use, if not all of the plugin's.
    this.available = message.available;
    // It acts for the plugin itself and for no task or caller, and so do the timers it makes.
    this.background = background;
    // It stays open for calls that nothing awaits.
    this.lingers = lingers;
    openEntry = this;
  }

  get finished() {
    if (this.outcome === null) return false;
    return this.failed || !(this.dueTimers?.length || (this.lingers && this.sent.size));
  }

  /** Settle with what `work` gives, which `render` turns into the output's JSON. */
  run(work, render) {
    try {
      const result = work();
      if (typeof result?.then === "function") void this.#await(result, render);
      else this.succeed(render?.(result));
    } catch (thrown) {
      this.#threw(thrown);
    }
  }

  async #await(promise, render) {
    try {
      const result = await promise;
      this.succeed(render?.(result));
    } catch (thrown) {
      this.#threw(thrown);
    }
  }

  #threw(thrown) {
    if (isOutOfMemory(thrown)) this.exhausted = true;
    else this.fail(describeThrown(thrown));
  }

  succeed(outputJson) {
    this.outcome ??= outputJson === undefined ? "" : `,"output":${outputJson}`;
  }

  /** The first failure stands, even over an earlier success. */
  fail(failure) {
    if (this.failed) return;
    this.outcome = `,"failure":${toJson(failure)}`;
    this.failed = true;
  }

  close() {
    openEntry = null;
  }
}
