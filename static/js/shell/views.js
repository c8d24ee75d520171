// The views, by their path. `needs` is what a run must hold; `tensorBoard` is the matching page there.

const PROFILE = { needs: "profiles", tensorBoard: "graphs" }; // TensorBoard shows step stats on its graph.

export const VIEWS = {
  "": { load: () => import("../overview/view.js"), tensorBoard: "timeseries" },
  graph: { load: () => import("../graph/view.js"), needs: "graphs", tensorBoard: "graphs" },
  ops: { load: () => import("../ops/view.js"), ...PROFILE },
  timeline: { load: () => import("../timeline/view.js"), ...PROFILE },
  memory: { load: () => import("../memory/view.js"), ...PROFILE },
  checkpoints: { load: () => import("../checkpoints/view.js"), needs: "checkpoints", tensorBoard: "projector" },
};
