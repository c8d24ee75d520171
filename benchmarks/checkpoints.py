"""The memory that one large tensor takes, and matching 5,000 variables."""

from benchmarks import inputs
from benchmarks.harness import ROUNDS, completed, medians, tfinspect

if __name__ == "__main__":
    ours, renamed = [tfinspect(), "ckpt"], inputs.renamed_checkpoints()
    print(f"Statistics of one tensor of 1 GiB: {completed([*ours, 'ls', inputs.checkpoint(1) / 'ckpt', '--stats'])}")
    command = [*ours, "match", renamed / "old", renamed / "new"]
    print(f"Matching 5,000 variables: {medians([completed(command, 1) for _ in range(ROUNDS)])}")
