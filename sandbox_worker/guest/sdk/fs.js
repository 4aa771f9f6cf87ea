import { storageFiles } from "./fs_storage.js";
import { taskFile } from "./fs_task.js";

export const fs = Object.freeze({ task: taskFile, storage: storageFiles });
