import { hooks } from "motrix:plugin-api";

hooks.beforeCreate(() => {
  for (;;);
});
