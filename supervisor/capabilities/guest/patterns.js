// A schema's patterns are its author's regular expressions, so they run under a deadline here.
import { commands } from "motrix:plugin-api";

commands.register("hookrun.patterns.test", (groups) =>
  groups.map(([pattern, texts]) => {
    const expression = new RegExp(pattern, "u");
    return texts.map((text) => expression.test(text));
  }),
);
