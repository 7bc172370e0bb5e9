import numpy as np
import pandas as pd
import pytest
from customers import customers as untidy_customers


def test_describe_gives_words_tables_and_a_page(cli, customers, tmp_path):
    cli("fit customers.parquet -k 3 --columns visits --seed 0 --out result")
    text = cli("describe result customers.parquet").out
    assert "segment mostly c (100% against 33%)" in text and "customer_id " in text
    for _ in range(2):
        found = cli("describe result customers.parquet --out tables --report tables/a.html --overwrite --json").json
    means = customers.groupby("segment")["visits"].mean().tolist()
    assert [row["mean"] for row in found["description"]["features"]] == pytest.approx(means)
    assert pd.read_csv(tmp_path / "tables/features.csv")["mean"].tolist() == pytest.approx(means)
    assert found["lines"][2] in (tmp_path / "tables/a.html").read_text()
    assert cli("describe result customers.parquet --out result --overwrite").status == 1
    assert (tmp_path / "result/model.pkm").exists()


def test_fit_shows_the_features_that_differ_and_predict_shows_no_centres(cli, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 12))).add_prefix("noise")
    frame.assign(telling=np.arange(200) % 2 * 50.5).to_parquet(tmp_path / "a.parquet")

    def heading(line):
        return next(text for text in cli(line).out.splitlines() if text.startswith("cluster")).split()

    assert heading("fit a.parquet -k 2 --out result")[-1] == "telling"
    assert heading("predict result a.parquet --out b.parquet") == ["cluster", "rows", "share"]


def test_the_commands_take_a_prepared_model_and_rows_with_gaps(cli, tmp_path):
    untidy_customers(2000, seed=3)[0].assign(note=np.arange(2000) // 2).astype({"note": str}).to_parquet(
        tmp_path / "a.parquet"
    )
    text = cli("fit a.parquet -k 5 --prepare auto --seed 0 --out result --report fit.html").out
    fields = {line[:10].strip(): line[11:] for line in text.splitlines()}
    assert "plan=basic" in fields["Features"] and "onehot 'plan', 'channel'" in fields["Prepared"]
    assert "channel in " in fields["Gaps"] and "plan" not in fields.get("Ignored", "")
    assert "plan mostly premium" in cli("describe result a.parquet").out
    assert cli("predict result a.parquet --out b.parquet --json").json["n_skipped"] == 0
