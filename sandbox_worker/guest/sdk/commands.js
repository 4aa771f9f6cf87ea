import { toJson } from "../core/bridge.js";
import { capability } from "../core/calls.js";
import { requireFunction } from "../core/errors.js";

const commandsById = new Map();

export const commands = Object.freeze({
  register(id, handler) {
    const command = { handler: requireFunction(handler, "commands.register") };
    commandsById.set(id, command);
    return {
      dispose() {
        if (commandsById.get(id) === command) commandsById.delete(id);
      },
    };
  },
  execute: capability("commands.execute", {
    request: (id, args) => ({ args: { id, args } }),
    codes: { requestTooLarge: "plugin.command.args_too_large" },
  }),
});

export function runCommand(entry, { command, args }) {
  const handler = commandsById.get(command)?.handler;
  if (handler === undefined) {
    const message = `the plugin never called commands.register for ${command.slice(0, 256)}`;
    entry.fail({ cause: "not_registered", message });
  } else {
    entry.run(() => handler(args), toJson);
  }
}
