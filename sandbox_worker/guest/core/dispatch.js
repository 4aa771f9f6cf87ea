// What the worker calls: it opens an entry, then drains promise jobs and asks `advance` what the
// entry needs, until that is "closed".

import { compose, send, toJson } from "./bridge.js";
import { abandonCalls, deliverReply, rejectCalls } from "./calls.js";
import { Entry, openEntry } from "./entry.js";
import { describeFailure } from "./errors.js";
import { plugin } from "./plugin.js";
import { hasRejections, noteHandled, noteRejected, reportRejections } from "./rejections.js";
import {
  dueTimersOfOneKind,
  fireTimer,
  hasOverdueTimer,
  nextTimerDelay,
  ownTimerDelay,
  removeBackgroundTimers,
  removeTimer,
} from "./timers.js";
import { abortSignal } from "../globals/abort.js";
import { runHandler, subscribed } from "../sdk/application.js";
import { registeredCommands, runCommand } from "../sdk/commands.js";
import { announceConfig } from "../sdk/config.js";
import { offerHooks, registeredHooks, runHook } from "../sdk/hooks.js";
import { changeLocale } from "../sdk/i18n.js";
import { hasActivateHandler, runLifecycle } from "../sdk/lifecycle.js";
import { log } from "../sdk/log.js";
import { becomeSandbox, callExport, compiler, openCode, runCompiled } from "../sdk/sandbox.js";

const ENDED = "the hook or command that started this has ended: await the work before returning";
const CALL_ENDED = "the code that started this has ended: await the work before returning";

const ENTRIES = {
  Load: { background: true, start: startLoad },
  RunHook: { start: (entry, message) => (message.maxBytes ? runHandler : runHook)(entry, message) },
  RunCommand: { start: runCommand },
  RunLifecycle: { background: true, start: runLifecycle },
  RunTimers: { lingers: true, start: runDueTimers },
  ConfigChanged: { background: true, lingers: true, start: announceConfig },
  LocaleChanged: { background: true, lingers: true, start: changeLocale },
  RunCode: { background: true, lingers: true, start: openCode },
  CallExport: { background: true, lingers: true, start: callExport },
};

function startLoad(_entry, message) {
  const { filename, app, locale, available, hooks, versions = {}, identity = null, extra = false } = message;
  Object.assign(plugin, { filename, app, locale, available, versions, identity, extra });
  offerHooks(hooks);
  if (message.isSandbox) becomeSandbox();
}

function runDueTimers(entry) {
  entry.dueTimers = dueTimersOfOneKind();
  entry.background = entry.dueTimers[0]?.background === true;
  if (!entry.background) entry.refusal = ENDED;
  entry.succeed();
}

function timerDue() {
  const delay = nextTimerDelay();
  return delay === null ? "" : `,"timerDue":${delay}`;
}

function advance() {
  const entry = openEntry;
  if (entry.exhausted) return "exhausted";
  if (!entry.finished) return ownTimerDelay(entry) ?? (entry.sent.size ? "reply" : "stalled");
  entry.refusal ??= plugin.isSandbox ? CALL_ENDED : ENDED;
  // Whatever was waiting on these runs now, and not inside the next entry.
  if (entry.sent.size && abandonCalls(entry)) return "drain";
  if (entry.sent.size) return "reply";
  // A module that throws also rejects a promise of the engine's own, which would be said twice.
  if (!(entry.kind === "Load" && entry.failed) && reportRejections()) return "drain";
  entry.deadlines?.forEach(removeTimer);
  if (plugin.extra && entry.background) removeBackgroundTimers();
  const problem = send("Exit", entry, entry.outcome + timerDue());
  if (problem) {
    entry.fail({ cause: "output_too_large", message: `the result cannot be sent: ${problem}` });
    send("Exit", entry, entry.outcome + timerDue());
  }
  entry.close();
  return "closed";
}

function abortEntry({ reason }) {
  const entry = openEntry;
  if (entry.refusal !== null) return rejectCalls(entry);
  entry.refusal = `the call was aborted: ${reason}`;
  if (entry.outcome === null && !entry.sent.size && ownTimerDelay(entry) === null && hasOverdueTimer()) {
    log.warn(
      "this handler was idle while a timer made outside it was due: such a timer cannot fire " +
        "until the handler returns, so do not await one",
    );
  }
  // One of them may be why it hung, and then it is killed without an exit.
  reportRejections();
  entry.dueTimers = null;
  if (entry.signal !== null) abortSignal(entry.signal, reason);
  rejectCalls(entry);
}

// The worker takes this off the global object before it loads a plugin.
globalThis.sdk = {
  /** Returns the entry's `Exit` if, short of a promise job, nothing is left to do. */
  open(message) {
    const kind = ENTRIES[message.kind];
    const entry = new Entry(message, kind);
    kind.start(entry, message);
    const tidy = plugin.isSandbox ? nextTimerDelay() === null : !kind.background && !kind.lingers;
    const plain = tidy && entry.sent.size === 0 && entry.deadlines === null;
    if (!plain || entry.outcome === null || entry.exhausted || hasRejections()) return null;
    return compose("Exit", entry, entry.outcome + timerDue());
  },
  describeBundle(lastLine, hasSourceMap) {
    Object.assign(plugin, { lastLine, hasSourceMap });
  },
  evaluating(evaluation, importsJson) {
    openEntry.run(
      () => evaluation,
      () =>
        `{"hooks":[${registeredHooks().map((hook) => `"${hook}"`)}],` +
        (plugin.identity ? `"subscriptions":${toJson(subscribed())},"commands":${toJson(registeredCommands())},` : "") +
        `"hasActivateHandler":${hasActivateHandler()},"imports":${importsJson}}`,
    );
  },
  unparsable: (message, stack) => openEntry.fail({ ...describeFailure(message, stack), cause: "unparsable" }),
  abort: abortEntry,
  reply: deliverReply,
  advance,
  fireTimer,
  rejected: noteRejected,
  handled: noteHandled,
  compiler,
  compiled: runCompiled,
};
