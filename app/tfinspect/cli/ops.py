from tfinspect.cli import options


def ops(
    path: options.Path,
    run: options.Run = None,
    profile: options.Profile = None,
    steps: options.Steps = None,
    top: options.Top = 30,
    as_csv: options.Csv = False,
    as_json: options.Json = False,
) -> None:
    """Print where a profile's time went."""
    from dataclasses import astuple, fields

    from tfinspect.analysis.op_table import OpRow, op_table
    from tfinspect.analysis.output import to_csv
    from tfinspect.analysis.steps import step_window
    from tfinspect.analysis.units import duration
    from tfinspect.cli.reading import read_source
    from tfinspect.cli.terminal import print_data, print_json, print_table, say, warn
    from tfinspect.logdir.store import Store

    options.one_format(as_json, as_csv)
    chosen, source = read_source(path, "profile", run, profile)
    model = Store().profile(source)
    warn(model.problems)
    table = op_table(model, step_window(model, steps))
    if as_json:
        print_json({"run": chosen.name, "profile": source.name} | vars(table))
    elif as_csv:
        print_data(to_csv([field.name for field in fields(OpRow)], map(astuple, table.ops)))
    else:
        say(f"Run {chosen.name}, profile {source.name}")
        say(f"Host {duration(table.host_us)}, kernels {duration(table.kernel_us)}, copies {duration(table.copy_us)}")
        rows = [(duration(op.device_us), duration(op.host_us), op.calls, op.type, op.name) for op in table.ops]
        print_table((">Device", ">Host", ">Calls", "Type", "Op"), rows, top)
