// Reloads the page that stands in for TensorBoard once there is something new to show.
const shown = document.querySelector("pre")?.textContent.trim() ?? "";

async function look() {
  try {
    const response = await fetch(location.href, { headers: { accept: "application/json" } });
    if (response.ok || ((await response.json()).output ?? "") !== shown) return location.reload();
  } catch {
    // The server is away; keep trying.
  }
  setTimeout(look, 2000);
}
look();
