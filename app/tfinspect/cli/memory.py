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
    from tfinspect.cli.reading import read_source
    from tfinspect.cli.terminal import print_json, print_table, say, warn
    from tfinspect.logdir.store import Store

    chosen, source = read_source(path, "profile", run, profile)
    model = Store().profile(source)
    warn(model.problems)
    allocators = summarise(model, step_window(model, steps))
    if as_json:
        print_json({"run": chosen.name, "profile": source.name, "allocators": allocators})
        return
    say(f"Run {chosen.name}, profile {source.name}")
    if not allocators:
        say("It holds no allocations. A traced Session.run records them with trace_level=FULL_TRACE.")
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
