"""What many pairs' scores say: a mean can be one picture's doing, so it comes with a median, an error and wins."""

import msgspec
import numpy as np

Scores = dict[str, float]
HIGHER_IS_BETTER = ("likeness", "subject", "content_fidelity", "pan_detail")


class Summary(msgspec.Struct):
    """Errors are standard errors. The ratio, of means, and the wins are against the last candidate."""

    mean: float
    error: float
    median: float
    ratio: float | None = None
    ratio_error: float | None = None
    wins: int | None = None


def summarise(pairs: list[dict[str, Scores]]) -> dict[str, dict[str, Summary]]:
    """Given each pair's scores by candidate."""
    *_, peer = pairs[0]

    def summary(name: str, measure: str) -> Summary:
        ours = np.array([pair[name][measure] for pair in pairs])
        result = Summary(_mean(ours, measure), _error(ours), float(np.median(ours)))
        if name != peer and measure in pairs[0][peer]:
            theirs = np.array([pair[peer][measure] for pair in pairs])
            result.wins = int((ours > theirs if measure in HIGHER_IS_BETTER else ours < theirs).sum())
            if base := _mean(theirs, measure):
                result.ratio = result.mean / base
                result.ratio_error = _error(ours - result.ratio * theirs) / abs(base)  # paired: both saw each pair
        return result

    return {name: {measure: summary(name, measure) for measure in scores} for name, scores in pairs[0].items()}


def _mean(values: np.ndarray, measure: str) -> float:
    # An RMSE over all pixels of all pairs takes its root once, at the end.
    return float(np.sqrt(np.square(values).mean()) if measure == "depth_rmse" else values.mean())


def _error(values: np.ndarray) -> float:
    return float(values.std() / max(len(values) - 1, 1) ** 0.5)
