import { toJson } from "../core/bridge.js";
import { toAttachment } from "../core/bytes.js";
import { capability, namespace } from "../core/calls.js";

const withoutArguments = () => ({});
const attached = (_value, data) => data;

export const plan = namespace("plan", {
  files: capability("plan.files", { request: withoutArguments, result: attached }),
  decide: capability("plan.decide", {
    request: (decisions) => ({ data: toAttachment(toJson(Array.isArray(decisions) ? decisions : [decisions])) }),
    result() {},
    finishesAlone: true,
  }),
  libraries: capability("plan.libraries", { request: withoutArguments }),
  folder: capability("plan.folder", { request: (library, path) => ({ args: { library, path } }), result: attached }),
});
