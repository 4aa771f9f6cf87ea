// Every page works without this. It shows times in the reader's zone, keeps the log live, and
// makes room for pasted lines.
"use strict";

const POLL_MS = 1000;
const LINES_KEPT = 1000;

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const parts = {
      Y: at.getFullYear(),
      m: at.getMonth() + 1,
      d: at.getDate(),
      H: at.getHours(),
      M: at.getMinutes(),
      S: at.getSeconds(),
    };
    const spell = (_, letter) => String(parts[letter]).padStart(2, "0");
    time.title = at.toLocaleString();
    if (time.dataset.style) time.textContent = time.dataset.style.replace(/%(.)/g, spell);
  }
}

async function readOn(log) {
  const after = log.lastElementChild?.dataset.id ?? 0;
  const response = await fetch(`${log.dataset.source}?after=${after}`);
  if (!response.ok || response.redirected) throw new Error(response.statusText);
  const lines = new DOMParser().parseFromString(await response.text(), "text/html").body;
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  localize(lines);
  log.append(...lines.querySelectorAll("li[data-id]"));
  while (log.childElementCount > LINES_KEPT) log.firstElementChild.remove();
  if (following) log.scrollTop = log.scrollHeight;
}

async function follow(log, sign) {
  log.scrollTop = log.scrollHeight;
  sign.hidden = false;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!document.hidden) sign.hidden = await readOn(log).then(() => false, () => true);
  }
}

// An input would flatten several lines, such as a private key's, and a secret would not show it.
function keepLines(event) {
  const input = event.target;
  const text = event.clipboardData.getData("text");
  if (!input.matches("[type=text], [type=password]") || !text.trim().includes("\n")) return;
  event.preventDefault();
  const area = document.createElement("textarea");
  Object.assign(area, { id: input.id, name: input.name, value: input.value, rows: 6 });
  Object.assign(area, { spellcheck: false, autocomplete: "off" });
  area.setRangeText(text, input.selectionStart, input.selectionEnd, "end");
  input.replaceWith(area);
  area.focus();
}

localize(document);
document.querySelector("#settings")?.addEventListener("paste", keepLines);
const log = document.querySelector("[data-source]");
if (log) follow(log, document.querySelector("[data-live]"));
// An attempt is about to end.
if (document.querySelector("[data-refresh]")) {
  setTimeout(() => location.replace(location.pathname), 2 * POLL_MS);
}
