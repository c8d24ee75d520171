"""Tells the input pipeline's ops from the step's, by the threads that they ran on.

A name is unique only within one function, so a `map()` and the step may both have a `Cast`.
"""

from dataclasses import replace

import numpy as np

from tfinspect.analysis.names import INPUT_MARK, OWN
from tfinspect.analysis.profiles.activity import input_lanes
from tfinspect.model.columns import Array
from tfinspect.model.profile import Label, Profile, Work
from tfinspect.model.stored_columns import join, keeper


def ops_of_input(profile: Profile) -> set[str]:
    """The ops that ran only on tf.data's threads."""
    on_input_threads, elsewhere = _labels_by_thread(profile)
    return {label.op for label in on_input_threads.values()} - {label.op for label in elsewhere.values()}


def with_input_apart(profile: Profile) -> Profile:
    """Where an op ran on tf.data's threads and on others, renames the former calls, as to `Cast (input)`."""
    on_input_threads, elsewhere = _labels_by_thread(profile)
    of_step = {label.op for label in elsewhere.values() if label.work == Work.OP}
    shared = {position: label for position, label in on_input_threads.items() if label.op in of_step}
    if not shared:
        return profile
    renamed = [label._replace(op=label.op + INPUT_MARK) for label in shared.values()]
    new_position = np.arange(len(profile.labels), dtype=np.int32)
    new_position[list(shared)] = len(profile.labels) + np.arange(len(shared))
    is_input_lane, keep = input_lanes(profile), keeper(on_shelf=bool(profile.shards))
    pieces = [
        keep(np.where(is_input_lane[lane], new_position[label], label)) for _, lane, label in profile.lanes_and_labels()
    ]
    return replace(profile, labels=(*profile.labels, *renamed), label=join(pieces))


def _labels_by_thread(profile: Profile) -> tuple[dict[int, Label], dict[int, Label]]:
    """By position, the ops' labels on tf.data's threads, and those on others. Both are empty without such threads."""
    is_input_lane = input_lanes(profile)
    if not is_input_lane.any():
        return {}, {}

    def of_ops(counts: Array) -> dict[int, Label]:
        labels = {position: profile.labels[position] for position in np.flatnonzero(counts).tolist()}
        return {position: label for position, label in labels.items() if label.op not in ("", OWN)}

    of_input, of_all = np.zeros((2, len(profile.labels)), np.int64)
    for _, lane, label in profile.lanes_and_labels():
        of_input += np.bincount(label[is_input_lane[lane]], minlength=len(of_input))
        of_all += np.bincount(label, minlength=len(of_all))
    return of_ops(of_input), of_ops(of_all - of_input)
