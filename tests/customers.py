"""A customer table as untidy as a real one, with known segments."""

import numpy as np
import pandas as pd

#: For each segment: income, spend, age, visits, tenure in days, and its usual plan and channel.
SEGMENTS = [
    (24_000, 40, 23, 22, 300, "basic", "app"),
    (48_000, 900, 36, 14, 2600, "family", "web"),
    (130_000, 4000, 50, 20, 1400, "premium", "app"),
    (30_000, 120, 70, 4, 3300, "basic", "store"),
    (85_000, 250, 44, 3, 400, "plus", "web"),
]
PLANS, CHANNELS = ["basic", "family", "plus", "premium"], ["app", "store", "web"]


def customers(n_rows, seed, gaps=0.15, first_id=0, prices=1.0):
    """The table, and each row's segment."""
    rng = np.random.default_rng(seed)
    segment = rng.choice(5, n_rows, p=[0.3, 0.25, 0.1, 0.2, 0.15])
    income, spend, age, visits, tenure, plan, channel = (
        np.array(part)[segment] for part in zip(*SEGMENTS, strict=True)
    )
    table = pd.DataFrame(
        {
            "customer_id": first_id + rng.permutation(n_rows),
            "income": (income * prices * rng.lognormal(0, 0.2, n_rows)).round(),
            "spend": (spend * prices * rng.lognormal(0, 0.4, n_rows)).round(2),
            "age": rng.normal(age, 4).round(),
            "visits": rng.poisson(visits),
            "tenure_days": np.abs(rng.normal(tenure, 250)).round(),
            "plan": np.where(rng.random(n_rows) < 0.85, plan, rng.choice(PLANS, n_rows)),
            "channel": np.where(rng.random(n_rows) < 0.85, channel, rng.choice(CHANNELS, n_rows)),
        }
    )
    for column in ("income", "age", "channel"):
        table.loc[rng.random(n_rows) < gaps, column] = None
    table.loc[n_rows // 2, "income"] = 66_666_666
    return table, segment
