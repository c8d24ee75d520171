// Asks the server for each run's findings, and again when the run changes.
import { ApiError, get } from "../core/api.js";

/** A run that is writing is checked again after this long, or after ten times what its check took. */
const REST_MS = 3000;

/** Checks runs one at a time, so that a slow one holds up neither the charts nor the findings so far. */
export function createChecks(lifetime, onAnswer) {
  const checks = new Map();
  let [wanted, isBusy, timer] = [[], false, undefined];
  lifetime.addEventListener("abort", () => clearTimeout(timer));

  async function work() {
    clearTimeout(timer);
    if (isBusy || lifetime.aborted) return;
    const stale = wanted.filter((run) => !run.loading && checks.get(run.name)?.revision !== run.revision);
    const due = (run) => checks.get(run.name)?.due ?? 0;
    const [run] = stale.toSorted((a, b) => due(a) - due(b));
    if (!run) return;
    const began = performance.now();
    if (due(run) > began) return void (timer = setTimeout(work, due(run) - began));
    isBusy = true;
    let check;
    try {
      const { findings, runs } = await get("findings", { run: run.name }, lifetime);
      check = { revision: run.revision, findings, ...runs[0] };
    } catch (error) {
      if (lifetime.aborted) return;
      if (!(error instanceof ApiError)) throw error;
      check = { revision: run.revision, findings: [], checked: [], skipped: [`It could not be checked: ${error.message}`], failed: true };
    } finally {
      isBusy = false;
    }
    checks.set(run.name, { ...check, due: performance.now() + Math.max(REST_MS, 10 * (performance.now() - began)) });
    onAnswer();
    work();
  }

  return (runs) => {
    wanted = runs;
    work();
    return runs.map((run) => checks.get(run.name));
  };
}
