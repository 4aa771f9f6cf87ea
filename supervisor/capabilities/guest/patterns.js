// A schema's patterns are its author's regular expressions, so they run under a deadline here.
import { commands } from "motrix:plugin-api";

commands.register("hookrun.patterns.test", (pairs) =>
  pairs.map(([pattern, text]) => new RegExp(pattern, "u").test(text)),
);
