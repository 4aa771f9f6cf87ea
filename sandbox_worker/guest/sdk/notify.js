import { capability } from "../core/calls.js";
import { namespace } from "../core/plugin.js";

export const notify = namespace("notify", {
  show: capability("notify.show", {
    request: ({ id, title, body, icon, urgency }) => ({ args: { id, title, body, icon, urgency } }),
    result() {},
    finishesAlone: true,
  }),
});
