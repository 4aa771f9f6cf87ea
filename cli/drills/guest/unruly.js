// Misbehaves as its URL says, having told the drill that it has begun. Any other URL it answers.

import { commands, config, hooks, log } from "motrix:plugin-api";

const hoard = [];

function spin() {
  for (;;);
}

const MISDEEDS = {
  spin,
  async "spin-on-await"() {
    for (;;) await Promise.resolve();
  },
  backtrack: () => /^(a+)+$/.test(`${"a".repeat(64)}b`),
  hang: () => new Promise(() => {}),
  "spin-in-timer": () => void setTimeout(spin, 5),
  recurse: function deeper() {
    return deeper() + 1;
  },
  "fill-heap"() {
    for (;;) hoard.push(new ArrayBuffer(1 << 20));
  },
  "flood-log"() {
    for (;;) log.info("again");
  },
  async "flood-calls"() {
    for (;;) await Promise.allSettled(Array.from({ length: 64 }, () => config.getAll()));
  },
};

hooks.beforeCreate((ctx) => {
  const misdeed = MISDEEDS[new URL(ctx.uris[0]).pathname.slice(1)];
  if (!misdeed) return ctx.update({ uris: [`${ctx.uris[0]}/answered`] });
  commands.execute("app.drill.note");
  return misdeed();
});
