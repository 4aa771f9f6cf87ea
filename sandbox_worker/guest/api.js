// The module that plugins import as "motrix:plugin-api", or as "hookrun".

import "./core/intrinsics.js";
import "./core/dispatch.js";
import "./globals/install.js";
import { app } from "./sdk/app.js";
import { api, on, reject } from "./sdk/application.js";
import { commands } from "./sdk/commands.js";
import { config } from "./sdk/config.js";
import { crypto } from "./sdk/crypto.js";
import { ffmpeg } from "./sdk/ffmpeg.js";
import { storageFiles } from "./sdk/fs_storage.js";
import { taskFile } from "./sdk/fs_task.js";
import { hooks } from "./sdk/hooks.js";
import { http } from "./sdk/http.js";
import { i18n } from "./sdk/i18n.js";
import { lifecycle } from "./sdk/lifecycle.js";
import { log } from "./sdk/log.js";
import { notify } from "./sdk/notify.js";
import { plan } from "./sdk/plan.js";
import { archives, releases } from "./sdk/releases.js";
import { storage } from "./sdk/storage.js";

const fs = Object.freeze({ task: taskFile, storage: storageFiles });

export {
  api,
  app,
  archives,
  commands,
  config,
  crypto,
  ffmpeg,
  fs,
  hooks,
  http,
  i18n,
  lifecycle,
  log,
  notify,
  on,
  plan,
  reject,
  releases,
  storage,
};
