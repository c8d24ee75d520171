// A classic script, so that it runs before the first paint and a dark page never flashes white.
try {
  document.documentElement.dataset.theme = localStorage.getItem("tfinspect-theme") ?? "";
} catch {
  // Storage is blocked: the system's theme applies.
}
