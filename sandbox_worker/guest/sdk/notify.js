import { capability, namespace } from "../core/calls.js";

export const notify = namespace("notify", {
  show: capability("notify.show", {
    request: ({ id, title, body, icon, urgency }) => ({ args: { id, title, body, icon, urgency } }),
    result() {},
    finishesAlone: true,
  }),
});
