"""The report's sections on the current checkpoint, and on why it won't restore."""

from dataclasses import dataclass

from tfinspect.analysis.names import is_optimizer_state
from tfinspect.analysis.restore.report import Match
from tfinspect.formats.io.urls import is_url
from tfinspect.model.checkpoint import Tensor
from tfinspect.queries.checkpoints.health import BadTensor, health_of
from tfinspect.queries.findings.restores import MismatchFinding
from tfinspect.queries.findings.subject import Subject
from tfinspect.queries.workspace import Workspace

_LISTED_WEIGHTS = 12
RestoreSection = Match


@dataclass(frozen=True)
class CheckpointSection:
    name: str
    #: The number of the run's other checkpoints.
    others: int
    #: These three count only the weights.
    variables: int
    parameters: int
    weight_bytes: int
    #: With the optimizer's state.
    size_bytes: int
    largest: list[Tensor]
    #: The first of the tensors that have NaN or Inf, the weights before the optimizer's state, and the number of all.
    bad: list[BadTensor]
    bad_count: int
    last_good: str | None


def checkpoint_section(workspace: Workspace, subject: Subject) -> CheckpointSection | None:
    """The checkpoint in which NaN or Inf was found, or else the current one."""
    source = subject.default("checkpoint")
    if source is None:
        return None
    finding = subject.findings.get("non-finite-weights")
    named = finding.evidence.parameters.get("checkpoint") if finding else None  # A guard's finding names none.
    source = next((each for each in subject.run.of_kind("checkpoint") if each.name == named), source)
    may_read_values = named or not is_url(source.path)
    bad = list(workspace.store.derived(source, health_of).bad) if may_read_values else []
    bad.sort(key=lambda each: is_optimizer_state(each.tensor.name, each.tensor.key))
    tensors = workspace.store.checkpoint(source).tensors
    weights = [
        tensor for tensor in tensors if tensor.dtype != "string" and not is_optimizer_state(tensor.name, tensor.key)
    ]
    return CheckpointSection(
        name=source.name,
        others=len(subject.run.of_kind("checkpoint")) - 1,
        variables=len(weights),
        parameters=sum(weight.elements for weight in weights),
        weight_bytes=sum(weight.size_bytes for weight in weights),
        size_bytes=sum(tensor.size_bytes for tensor in tensors),
        largest=sorted(weights, key=lambda weight: -weight.size_bytes)[:_LISTED_WEIGHTS],
        bad=bad[:_LISTED_WEIGHTS],
        bad_count=len(bad),
        last_good=finding.last_good if finding else None,
    )


def restore_section(workspace: Workspace, subject: Subject) -> RestoreSection | None:
    """The doctor's answer behind the run's finding that a checkpoint won't restore, if it has one."""
    finding = subject.findings.get("checkpoint-mismatch")
    return finding.match if isinstance(finding, MismatchFinding) else None
