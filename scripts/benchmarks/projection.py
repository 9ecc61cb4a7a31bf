"""Estimates the multi-GPU training time of the severity paper's 96 runs from its published single-GPU times."""

import heapq

# Values are (patch size, embedding dimension, depth). The grid has six trials per backbone.
BACKBONES = {"B/16": (16, 768, 12), "L/16": (16, 1024, 24), "B/32": (32, 768, 12), "L/32": (32, 1024, 24)}
PAPER_SECONDS = {"B/16": 7483, "L/16": 19642}  # 50 epochs of one tier, on an RTX 5090
RELATIVE_TASK_SIZES = [1, 1, 1, 26763 / 19642]  # the binary task has more images
GRID_ROUNDS = [(24, 50)]  # (trial count, epoch count) of each round
HALVING_ROUNDS = [(24, 6), (8, 11), (3, 33)]


def count_multiply_adds(name: str) -> float:
    patch_size, embedding_dim, depth = BACKBONES[name]
    token_count = (512 // patch_size) ** 2 + 1
    return depth * token_count * embedding_dim * (12 * embedding_dim + 2 * token_count)


def estimate_run_seconds(name: str) -> float:
    """Returns the time of 50 epochs, from a linear fit of the paper's two times to the multiply-add count."""
    slope = (PAPER_SECONDS["L/16"] - PAPER_SECONDS["B/16"]) / (
        count_multiply_adds("L/16") - count_multiply_adds("B/16")
    )
    return PAPER_SECONDS["B/16"] + slope * (count_multiply_adds(name) - count_multiply_adds("B/16"))


def estimate_sweep_seconds(rounds: list[tuple[int, int]], gpu_count: int) -> float:
    """Schedules the longest pending trial on the first idle GPU. Assumes that the slowest trials are promoted."""
    trial_seconds = [estimate_run_seconds(name) for name in BACKBONES for _ in range(6)]
    total_seconds = 0.0
    for trial_count, epoch_count in rounds:
        gpu_finish_times = [0.0] * gpu_count
        for seconds in sorted(trial_seconds, reverse=True)[:trial_count]:
            heapq.heapreplace(gpu_finish_times, gpu_finish_times[0] + seconds * epoch_count / 50)
        total_seconds += max(gpu_finish_times)
    return total_seconds


def main() -> None:
    print("| GPUs | Sweeps | Full grids | With halving |\n|---|---|---|---|")
    for gpu_count, is_concurrent in (1, False), (8, False), (64, False), (64, True):
        relative_size, gpus_per_sweep = (
            (max(RELATIVE_TASK_SIZES), gpu_count // 4) if is_concurrent else (sum(RELATIVE_TASK_SIZES), gpu_count)
        )
        hours = " | ".join(
            f"{relative_size * estimate_sweep_seconds(rounds, gpus_per_sweep) / 3600:.0f} h"
            for rounds in (GRID_ROUNDS, HALVING_ROUNDS)
        )
        schedule = f"Four jobs of {gpus_per_sweep} GPUs" if is_concurrent else "One after another"
        print(f"| {gpu_count} | {schedule} | {hours} |")


if __name__ == "__main__":
    main()
