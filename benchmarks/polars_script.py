"""The rival that an engineer would write, as a process of its own. It prints its answers as JSON.

`python benchmarks/polars_script.py MODE CHALLENGER CHAMPION`

It reads two tables, joins them one to one, halves them by a hash, sweeps each model's threshold on
one half, and gives the AUROC, average precision and cost on the other. It validates nothing else,
calibrates nothing and bounds nothing. MODE is one of:

- `memory`, or `streaming` for Polars' streaming engine;
- `check`, which halves by the table's split column, so that its answers compare with ours;
- `floor`, which only reads both tables and sorts both scores.
"""

import json
import sys

import polars as pl

FALSE_ALARM, MISS = 1, 50
MODELS = {"challenger": "score", "champion": "score_right"}
score, label, is_test = pl.col("score"), pl.col("label"), pl.col("is_test")


def scan(path: str) -> pl.LazyFrame:
    return pl.scan_csv(path) if path.endswith(".csv") else pl.scan_parquet(path)


def curve(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The true and false alarms at each distinct score, from the highest down."""
    ranked = rows.sort("score", descending=True).select(
        score,
        tp=label.cast(pl.Int64).cum_sum(),
        fp=(1 - label).cast(pl.Int64).cum_sum(),
    )
    return ranked.filter(score.ne_missing(score.shift(-1)))


def measure(both: pl.LazyFrame, column: str) -> pl.LazyFrame:
    rows = both.select(label, is_test, score=pl.col(column))
    tp, fp = pl.col("tp"), pl.col("fp")
    cost = FALSE_ALARM * fp + MISS * (tp.last() - tp)
    cut = curve(rows.filter(~is_test).drop("is_test")).select(cut=score.get(cost.arg_min()))
    new_tp, new_fp = (each - each.shift(fill_value=0) for each in (tp, fp))
    return (
        curve(rows.filter(is_test).drop("is_test"))
        .join(cut, how="cross", maintain_order="left")
        .select(
            auroc=(new_fp * (tp - new_tp / 2)).sum() / tp.last() / fp.last(),
            average_precision=(new_tp * tp / (tp + fp)).sum() / tp.last(),
            cost_total=cost.filter(score >= pl.col("cut")).last(),
        )
    )


def main(mode: str, challenger: str, champion: str) -> object:
    if mode == "floor":
        tables = pl.collect_all([scan(challenger), scan(champion)])
        return [table["score"].sort()[-1] for table in tables]
    half = pl.col("split") == "test" if mode == "check" else pl.col("id").hash() % 2 == 0
    joined = scan(challenger).join(scan(champion).select("id", "score"), "id", validate="1:1")
    both = joined.select(label, *MODELS.values(), is_test=half)
    if mode == "streaming":  # one model at a time, which halves its memory
        kept = both.collect(engine="streaming").lazy()
        found = [measure(kept, each).collect(engine="streaming") for each in MODELS.values()]
    else:
        kept = both.collect().lazy()
        found = pl.collect_all([measure(kept, each) for each in MODELS.values()])
    return {name: frame.row(0, named=True) for name, frame in zip(MODELS, found, strict=True)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
