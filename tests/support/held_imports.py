"""Holds up or breaks one import of a process that a test starts."""


def held_import(folder, module, then):
    """The environment of a Python that runs a statement before it imports a module."""
    (folder / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "def hook(event, arguments):\n"
        f"    if event == 'import' and arguments[0] == {module!r}:\n"
        f"        {then}\n"
        "sys.addaudithook(hook)\n"
    )
    return {"PYTHONPATH": str(folder)}
