"""A call in a Python stack, and whether its file is the user's own."""

import re
from typing import NamedTuple

#: The files of TensorFlow, Keras, tfinspect and Python itself, whose frames say nothing to the user.
_FRAMEWORK = re.compile(
    r"/(tensorflow(_core|_estimator)?/python|keras/(src|engine|layers)|tf_keras/src)/"
    r"|/tfinspect/(analysis|capture|cli|display|formats|logdir|model|notebook|queries|web)/"
    r"|/lib/(python[\d.]+t?/)(?!(site|dist)-packages)|^<(frozen|embedded)|__autograph_generated|/absl/|/optree/"
)
_INSTALLED = re.compile(r"/(site|dist)-packages/")


class Frame(NamedTuple):
    """One call in a Python stack."""

    file: str
    line: int
    function: str


def is_framework_file(path: str) -> bool:
    return bool(_FRAMEWORK.search(path.replace("\\", "/")))


def is_installed_file(path: str) -> bool:
    return bool(_INSTALLED.search(path.replace("\\", "/")))


def is_users_file(path: str) -> bool:
    """Whether a file is the user's own code. A name such as `<string>` is code that some library made."""
    return not (is_framework_file(path) or is_installed_file(path) or path.startswith("<"))
