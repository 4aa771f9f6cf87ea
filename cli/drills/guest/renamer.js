// Renames what a failed download left behind.

import { fs, hooks } from "motrix:plugin-api";

hooks.onError(() => fs.task.rename("clip"));
