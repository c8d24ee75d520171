"""Reads the error that a failed restore raised, as TensorFlow, Keras 3 and Keras 2 word it.

A user may have only the error, and no model to hold the checkpoint against. This finds the variables that it names and
the stored tensors that are most like them. The errors are other programs' prose, so patterns are all there is to go by.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from tfinspect.analysis.restore.spelling import loose, nearest, parts_of
from tfinspect.model.checkpoint import Checkpoint, Tensor

_MOST_NAMES = 10
_LONGEST_NAME = 500
#: The usual cutoff of `difflib`.
_LEAST_LIKENESS = 0.6
#: What all the keys of an object-based checkpoint end in.
_KEY_ENDING = re.compile(r"/\.ATTRIBUTES/\w+$")
_NAME = r"""[^\s'",;()<>]{1,500}"""
_SHAPE = r"[(\[]{1,2}[\d, ]{0,200}[)\]]{1,2}"
#: Each has the group `name`, `stored` or both, and may have `wanted`: the model's shape beside the stored one.
_ABOUT_VARIABLES = [
    re.compile(pattern.replace("NAME", _NAME).replace("SHAPE", _SHAPE))
    for pattern in (
        r"Key (?P<name>NAME) not found",
        r"""[Tt]ensor name "?(?P<name>NAME)"? not found""",
        r"Tensor (?P<name>NAME) is not found",
        r"tensor_name = (?P<name>NAME)(?:; shape in shape_and_slice spec (?P<wanted>SHAPE))?",
        r"incompatible tensor with shape (?P<stored>SHAPE) when attempting to restore variable with shape "
        r"(?P<wanted>SHAPE) and name (?P<name>NAME)",
        r"Shape of variable (?P<name>NAME) \((?P<wanted>SHAPE)\) doesn't match with shape of tensor NAME "
        r"(?P<stored>SHAPE)",
        r"for weight (?P<name>NAME) Weight expects shape (?P<wanted>SHAPE)\. Received saved weight with shape "
        r"(?P<stored>SHAPE)",
        r"variable\.shape=(?P<wanted>SHAPE), Received: value\.shape=(?P<stored>SHAPE)\. Target variable: "
        r"<\w+ (?:[^<>]{0,200}?)path=(?P<name>NAME)",
        r"variable ' ?(?P<name>NAME)': Shape mismatch\. ?The variable shape (?P<wanted>SHAPE), and the assigned value "
        r"shape (?P<stored>SHAPE)",
        r"lhs shape= (?P<wanted>SHAPE) rhs shape= (?P<stored>SHAPE)",
        r"weight shape (?P<wanted>SHAPE) (?:is )?not compatible with provided weight shape (?P<stored>SHAPE)",
        r"Shapes (?P<wanted>SHAPE) and (?P<stored>SHAPE) are incompatible",
        r"\bpath=(?P<name>NAME)",
        r"""<tf\.Variable '(?P<name>NAME)'""",
        r"\(root\)\.(?P<name>NAME)",
    )
]
_MISSING_LIST = re.compile(r"Existing variables not in the checkpoint: (.+)")
#: Each of its three groups is a layer's name, and one of them matches.
_ABOUT_LAYERS = re.compile(rf"""\(named "?({_NAME})|[Ll]ayer ['"]({_NAME})['"] (?:expected|with)|<\w+ name=({_NAME})""")
#: The errors without a variable's name that still show that the model and the checkpoint differ.
_MISMATCH = re.compile(
    r"count mismatch|containing \d+ layers|expected \d+ variables|list of length|expected dtype|a tensor of type"
)
#: The errors whose cause their wording alone tells, with what to do.
_ADVICE = {
    r"Layer count mismatch|weight file containing \d+ layers": (
        "The file and the model have different numbers of layers with weights, and this kind of file is loaded by "
        "their order. A nested model counts as one layer, and a model that is not built has none."
    ),
    r"has not yet been built|has not created its variables|expected 0 variables|was never built": (
        "The model had no variables yet. Build it, or call it on a batch, before you load the weights."
    ),
    r"but received 0 variables": (
        "Keras found nothing at this layer's place in the file. It looks by class and order, not by name: the layer "
        "is new, of another class or nested differently, or the file was saved on Windows."
    ),
    r"Failed to find any matching files|not a valid checkpoint|Couldn't find 'checkpoint' file": (
        "TensorFlow found no checkpoint at that path. Give it the prefix, such as ckpt-3, without .index or .data."
    ),
    r"not an sstable": (
        "That file is no TensorFlow checkpoint. Give the prefix, without .data or .meta; a Keras file is loaded by "
        "load_weights."
    ),
    r"Checksum does not match|Read less bytes than requested|Read fewer bytes than requested|truncated file": (
        "The file is damaged or cut short. Copy it again, or use an earlier checkpoint."
    ),
    r"File format not supported": (
        "Keras 3 does not load TensorFlow's checkpoints or SavedModels. Restore a checkpoint with tf.train.Checkpoint, "
        "or with the code that the doctor prints."
    ),
    r"file signature not found": "That file is not in HDF5, whatever its name ends in.",
    r"Nothing except the root object matched": (
        "The model was saved under another attribute. tf.train.Checkpoint(model=…) only restores what was saved with "
        "the same keyword."
    ),
    r"Skipping variable loading for optimizer": (
        "The optimizer is another one, or not built yet. That is harmless to the weights: it starts afresh."
    ),
}


@dataclass(frozen=True)
class Complaint:
    """What an error says about one variable or layer."""

    #: Empty where the error gives only shapes.
    name: str
    wanted_shape: tuple[int, ...] | None = None
    stored_shape: tuple[int, ...] | None = None
    #: Whether the error says that the checkpoint has no key of that name.
    is_missing: bool = False


@dataclass(frozen=True)
class LookedUp:
    """A complaint, with the stored tensors that it most likely means."""

    complaint: Complaint
    #: Whether the checkpoint has a variable or a layer of that name.
    found: bool
    nearest: list[Tensor]


@dataclass(frozen=True)
class Reading:
    """What an error says, held against a checkpoint."""

    names: list[LookedUp]
    advice: list[str]
    #: Whether it shows that this checkpoint does not fit the model that raised it.
    is_mismatch: bool


def complaints_in(text: str) -> list[Complaint]:
    """The variables that the message complains about, then the layers. A bare name is taken as it is."""
    # Each name counts once, and so does each pair of shapes without a name.
    complaints: dict[str | Complaint, Complaint] = {}
    for complaint in _about_variables(text):
        complaints.setdefault(complaint.name or complaint, complaint)
    scopes = {scope for complaint in complaints.values() for scope in complaint.name.split("/")}
    for groups in _ABOUT_LAYERS.findall(text):
        layer = "".join(groups)
        if layer not in scopes:
            complaints.setdefault(layer, Complaint(layer))
    if not complaints and len(text.split()) == 1:
        return [Complaint(_tidy(text.strip()[:_LONGEST_NAME]))]
    return list(complaints.values())


def _about_variables(text: str) -> Iterator[Complaint]:
    for pattern in _ABOUT_VARIABLES:
        for found in pattern.finditer(text):
            groups = found.groupdict()
            name = _tidy(groups.get("name", ""))
            if found[0].startswith("(root)"):  # A path of attributes, such as `(root).net.kernel`.
                name = name.replace(".", "/")
            is_missing = found[0].endswith(" not found")
            yield Complaint(name, _shape(groups.get("wanted")), _shape(groups.get("stored")), is_missing)
    for listed in _MISSING_LIST.findall(text):
        yield from (Complaint(name.strip()[:_LONGEST_NAME], is_missing=True) for name in listed.split(","))


def _tidy(name: str) -> str:
    return name.rstrip(".:").removesuffix(":0")


def _shape(text: str | None) -> tuple[int, ...] | None:
    return None if text is None else tuple(map(int, re.findall(r"\d+", text)))


def read_error(text: str, checkpoint: Checkpoint) -> Reading:
    """For each of the first complaints in an error, the tensors that it most likely means."""
    known = {name: tensor for tensor in checkpoint.tensors for name in (tensor.key, tensor.name)}
    names = [_look_up(complaint, known) for complaint in complaints_in(text)[:_MOST_NAMES]]
    advice = [advice for wording, advice in _ADVICE.items() if re.search(wording, text)]
    has_misfit = any(not name.found or name.complaint.wanted_shape is not None for name in names)
    return Reading(names, advice, has_misfit or bool(_MISMATCH.search(text)))


def _look_up(complaint: Complaint, known: dict[str, Tensor]) -> LookedUp:
    """`known` has each tensor under both its key and its name."""
    # The tensor that was read has the stored shape, whatever it is called.
    of_that_shape = [other for other, tensor in known.items() if tensor.shape == complaint.stored_shape]
    if not complaint.name:
        tensors = _tensors(of_that_shape, known)[:_MOST_NAMES]
        return LookedUp(complaint, bool(tensors), tensors)
    named = _named_like(complaint.name, known)
    closest = nearest(complaint.name, of_that_shape or named or known)
    if not of_that_shape and not named:
        closest = [other for other in closest if _are_alike(complaint.name, other)]
    # A restore asks for the very key. `net/dense/kernel` is no `dense/kernel` to it, though it is the nearest.
    is_key = complaint.name in known and known[complaint.name].key == complaint.name
    return LookedUp(complaint, is_key if complaint.is_missing else bool(named), _tensors(closest, known))


def _are_alike(name: str, other: str) -> bool:
    """Whether two names have a part in common, however it is spelled, or most of their letters."""
    name, other = (_KEY_ENDING.sub("", each) for each in (name, other))
    shares_a_part = not set(loose(parts_of(name))).isdisjoint(loose(parts_of(other)))
    return shares_a_part or SequenceMatcher(None, name.lower(), other.lower()).ratio() >= _LEAST_LIKENESS


def _named_like(name: str, known: dict[str, Tensor]) -> list[str]:
    """The known names that are this variable's, or that lie in this layer."""
    # A Keras file leaves out the model's own name, which the error puts in front.
    inside_model = name.partition("/")[2] if name.count("/") > 1 else name
    return [
        other
        for other, tensor in known.items()
        if f"/{name}/" in f"/{other}/" or (other == inside_model and other != tensor.key)
    ]


def _tensors(names: list[str], known: dict[str, Tensor]) -> list[Tensor]:
    """The tensors with these names or keys, each once."""
    return list(dict.fromkeys(known[name] for name in names))
