// Which lanes the timeline of several devices shows: all, one host's, or just the devices' side by side.
/** @import { DeviceTime, TimelineTrack } from "#api" */
import * as url from "../core/url.js";
import { picker } from "../widgets/controls.js";
import { deviceTitle } from "./rows.js";

export const ALL_LANES = "all";
const SIDE_BY_SIDE = "devices";
const OF_HOST = "host:";
/** With more devices than this, the timeline opens with them side by side. */
const FEW_DEVICES = 8;

/**
 * The lanes with the devices' own work, those of the slowest device first.
 * @param {readonly TimelineTrack[]} tracks
 * @param {readonly DeviceTime[]} devices
 */
function sideBySide(tracks, devices) {
  const ranks = new Map(devices.map(({ host, name, rank }) => [deviceTitle({ host, device: name }), rank]));
  /** @param {TimelineTrack} track */
  const rankOf = (track) => ranks.get(deviceTitle(track)) ?? -1;
  return tracks
    .filter((track) => track.role === "stream" && rankOf(track) >= 0)
    .sort((a, b) => rankOf(a) - rankOf(b) || b.slices - a.slices);
}

export function createLaneChoice() {
  const lanePicker = picker("Lanes", (lanes) => url.set({ lanes, slice: null, node: null, y: null }));
  lanePicker.element.hidden = true;

  return {
    element: lanePicker.element,
    /**
     * Shows the URL's choice, and returns its tracks. A choice that this profile doesn't offer means all.
     * @param {readonly TimelineTrack[]} tracks
     * @param {readonly DeviceTime[]} devices
     */
    update(tracks, devices) {
      const hosts = [...new Set(tracks.map(({ host }) => host))].filter((host) => host !== "");
      const options = [[ALL_LANES, "All"]];
      if (devices.length > 1) options.push([SIDE_BY_SIDE, "Devices, slowest first"]);
      if (hosts.length > 1) options.push(...hosts.map((host) => [OF_HOST + host, host]));
      const wanted = url.get("lanes") ?? (devices.length > FEW_DEVICES ? SIDE_BY_SIDE : ALL_LANES);
      const chosen = options.some(([value]) => value === wanted) ? wanted : ALL_LANES;
      lanePicker.element.hidden = options.length < 2;
      lanePicker.update(options, chosen);
      if (chosen === SIDE_BY_SIDE) return { tracks: sideBySide(tracks, devices), isCompact: true };
      const shown = tracks.filter(({ host }) => chosen === ALL_LANES || chosen === OF_HOST + host);
      return { tracks: shown, isCompact: false };
    },
  };
}
