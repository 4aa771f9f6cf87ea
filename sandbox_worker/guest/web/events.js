// The kinds of event that carry something.

import { defineInterface, requireArguments, toDictionary, toSequence, wellFormed } from "../core/idl.js";
import { Event } from "../globals/events.js";

/** A subclass of `Event` with a read-only member for each of `fields`, which convert what is given. */
function eventClass(name, fields) {
  const values = new WeakMap();
  const { [name]: Class } = {
    [name]: class extends Event {
      constructor(type, init = undefined) {
        requireArguments(arguments.length, 1);
        super(type, init);
        const given = toDictionary(init);
        values.set(this, new Map(Object.entries(fields).map(([field, convert]) => [field, convert(given[field])])));
      }
    },
  };
  for (const field of Object.keys(fields)) {
    Object.defineProperty(Class.prototype, field, {
      get() {
        return values.get(this).get(field);
      },
      configurable: true,
    });
  }
  defineInterface(Class);
  return Class;
}

const anything = (value = null) => value;
const text = (value = "") => wellFormed(value);
const count = (value) => value >>> 0;

export const CustomEvent = eventClass("CustomEvent", { detail: anything });

export const ErrorEvent = eventClass("ErrorEvent", {
  colno: count,
  error: (value) => value,
  filename: text,
  lineno: count,
  message: text,
});

export const MessageEvent = eventClass("MessageEvent", {
  data: anything,
  lastEventId: text,
  origin: text,
  ports: (ports = []) => Object.freeze(toSequence(ports, "`ports`")),
  source: anything,
});
