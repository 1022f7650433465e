"""An evaluation's figures, and the page that shows them beside the pictures."""

from html import escape

import msgspec

from training.evaluate.statistics import HIGHER_IS_BETTER, Scores, Summary

_NAMES = {"color": "Colour", "depth_mae": "Depth MAE", "depth_rmse": "Depth RMSE"}
STYLESHEET = """
body { font: 15px system-ui, sans-serif; margin: 2em; }
table { border-collapse: collapse; margin-bottom: 2em; }
th, td { padding: 4px 8px; text-align: left; vertical-align: top; }
img { display: block; width: 256px; height: 256px; object-fit: contain; }
small { color: #555; }
"""


class PairScores(msgspec.Struct):
    photo: str
    style: str
    scores: dict[str, Scores]  # by candidate


class Report(msgspec.Struct, kw_only=True):
    format: str = "impasto-evaluation"
    format_version: int = 1
    size: int
    network: str
    depth_model: str | None
    means: dict[str, Scores]  # by candidate
    summaries: dict[str, dict[str, Summary]]
    pairs: list[PairScores]


def _heading(measure: str) -> str:
    return (
        f"{_NAMES.get(measure, measure.replace('_', ' ').capitalize())} {'↑' if measure in HIGHER_IS_BETTER else '↓'}"
    )


def picture_name(row: int, column: int) -> str:
    """The columns are the photo, the style, and then the candidates."""
    return f"pictures/{row:04}-{column}.jpg"


def _summary(report: Report) -> list[list[str]]:
    *_, peer = report.summaries
    rows = [["", "", "Mean", "Median", f"Times {peer}", "Wins"]]
    for measure in next(iter(report.summaries.values())):
        for name, summaries in report.summaries.items():
            if x := summaries.get(measure):
                against = ["", ""]
                if x.ratio is not None:
                    against = [f"{x.ratio:.2f} ± {x.ratio_error:.2f}", f"{x.wins} of {len(report.pairs)}"]
                rows.append([_heading(measure), name, f"{x.mean:.4g} ± {x.error:.2g}", f"{x.median:.4g}", *against])
    return rows


def as_text(report: Report) -> str:
    rows = [[cell.rstrip(" ↑↓").replace("±", "+-") for cell in row] for row in _summary(report)]  # for any console
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    """`headings` are text and the cells of `rows` are HTML."""
    lines = ["".join(f"<th>{escape(heading)}</th>" for heading in headings)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _figures(row: int, pair: PairScores) -> list[str]:
    captions = [escape(pair.photo), escape(pair.style)]
    captions += ["<br>".join(f"{_heading(m)} {x:.4g}" for m, x in scores.items()) for scores in pair.scores.values()]
    return [
        f'<a href="{picture_name(row, column)}"><img src="{picture_name(row, column)}" alt="" loading="lazy"></a>'
        f"<small>{caption}</small>"
        for column, caption in enumerate(captions)
    ]


def as_page(report: Report) -> str:
    headings, *means = _summary(report)
    depth = f"Depth by {escape(report.depth_model)}." if report.depth_model else "Depth was not measured."
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Impasto evaluation</title>
<style>{STYLESHEET}</style>
<h1>Impasto evaluation</h1>
<p>{len(report.pairs)} pairs at {report.size}x{report.size}, measured by {report.network}. {depth}
After ± stands the standard error.</p>
{_table(headings, [list(map(escape, row)) for row in means])}
{_table(["Photo", "Style", *report.means], [_figures(row, pair) for row, pair in enumerate(report.pairs)])}
</html>
"""
