import { hooks, plan } from "motrix:plugin-api";

const DECISIONS = {
  "clip/episode.mkv": { library: "near", path: "Show/episode.mkv", replaces: "Show/episode.mkv" },
  "clip/film.mkv": { library: "far", path: "Film/film.mkv" },
  "clip/notes.txt": { leave: true },
};

hooks.beforeFinalize(async () => {
  const files = await plan.files();
  await plan.decide(files.map(({ id, path }) => ({ file: id, ...DECISIONS[path] })));
});
