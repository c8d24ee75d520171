from tfinspect.cli import options


def memory(
    path: options.Path,
    run: options.Run = None,
    profile: options.Profile = None,
    steps: options.Steps = None,
    top: options.Top = 10,
    as_json: options.Json = False,
) -> None:
    """Print each allocator's peak, and the ops that allocate most."""
    from tfinspect.analysis import units
    from tfinspect.analysis.memory import summarise
    from tfinspect.analysis.steps import step_window
    from tfinspect.cli.reading import read_profile
    from tfinspect.cli.terminal import print_json, print_table, say

    names, model = read_profile(path, run, profile, for_memory=True)
    allocators = summarise(model, step_window(model, steps))
    if as_json:
        print_json(names | {"replayed": model.replayed, "allocators": allocators})
        return
    say(f"Run {names['run']}, profile {names['profile']}")
    if not allocators:
        say("It holds no allocations. On a CPU, record with `tfinspect run` or tfinspect.ProfileCallback to get them.")
    for allocator in allocators:
        peaks = ((allocator.peak_bytes, "reported by the allocator"), (allocator.traced_peak_bytes, "of traced blocks"))
        known = [f"peak {units.size(size)} {meaning}" for size, meaning in peaks if size is not None]
        say()
        say(f"{allocator.name}: {'; '.join(known) or 'no peak, because frees were not recorded'}")
        rows = [
            (units.size(o.allocated_bytes), o.allocations, units.size(o.at_peak_bytes), o.op) for o in allocator.ops
        ]
        if rows:
            print_table((">Allocated", ">Blocks", ">At the traced peak", "Op"), rows, top)
