"""200 runs in a bucket that takes 50 ms over each request, beside TensorBoard.

The bucket is moto, in this process. TensorBoard's fast loader can't read S3, so its Python loader does, with boto3.
"""

import os
from dataclasses import replace

from benchmarks import inputs
from benchmarks.harness import compare, peer_environment
from benchmarks.serving import OURS, TENSORBOARD
from tests.support.buckets import S3, keep_clouds_out_of_reach

RUNS = 200


def main() -> None:
    tensorboard = str(peer_environment("tensorboard", "boto3") / "tensorboard")
    peer = replace(TENSORBOARD, command=lambda: [tensorboard, "--load_fast=false"])
    runs = inputs.small_runs(RUNS)
    keep_clouds_out_of_reach()
    with S3() as cloud:
        os.environ["S3_ENDPOINT"] = cloud.endpoint
        url = cloud.new_bucket().copy(runs, "sweep")
        compare(
            f"{RUNS} runs in a bucket",
            lambda: OURS.all_scalars(url, RUNS, inputs.SMALL_STEPS),
            "TensorBoard",
            lambda: peer.all_scalars(url, RUNS, inputs.SMALL_STEPS),
        )


if __name__ == "__main__":
    main()
