import { SETTINGS, toJson, wellFormedJson } from "../core/bridge.js";
import { capability } from "../core/calls.js";
import { describeThrown, isOutOfMemory, requireFunction } from "../core/errors.js";
import { exactJson } from "../core/exact.js";
import { plugin } from "../core/plugin.js";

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
    request(id, args) {
      if (plugin.identity) exactJson(args);
      return { args: { id, args } };
    },
    codes: { requestTooLarge: "plugin.command.args_too_large" },
    quotesCode: true,
  }),
});

export function registeredCommands() {
  return [...commandsById.keys()].map(String);
}

export function runCommand(entry, { command, args }) {
  const handler = commandsById.get(command)?.handler;
  if (handler === undefined) {
    const message = `the plugin never called commands.register for ${command.slice(0, 256)}`;
    entry.fail({ cause: "not_registered", message });
  } else {
    entry.run(() => handler(args), (result) => resultJson(entry, result));
  }
}

/** The command has run, so a result that cannot be sent must not pass for a throw. */
function resultJson(entry, result) {
  let failure = { cause: "output_too_large", message: "the result is too large to be sent" };
  try {
    // Motrix turns a NaN into null, and its plugins may count on that.
    const json = plugin.identity ? wellFormedJson(exactJson(result)) : toJson(result);
    if (json === undefined || json.length <= SETTINGS.messageBytes) return json;
  } catch (thrown) {
    if (!isOutOfMemory(thrown)) {
      failure = { cause: "output_not_json", message: `the result is not JSON: ${describeThrown(thrown).message}` };
    }
  }
  entry.fail(failure);
}
