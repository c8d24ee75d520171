// What the browser keeps for the next visit. Where storage is blocked, nothing is kept.

export function store(key, value) {
  try {
    localStorage.setItem(`tfinspect-${key}`, JSON.stringify(value));
  } catch {
    // It lasts as long as the page.
  }
}

export function stored(key) {
  try {
    return JSON.parse(localStorage.getItem(`tfinspect-${key}`));
  } catch {
    return null;
  }
}
