"""The comparison of Yang et al. (2016) on Yelp's star ratings, with the `yang2016` preset."""

from experiments.harness import Bench, Table, main

_POOLINGS = {"HN-AVE": "mean", "HN-MAX": "max", "HN-ATT": "attention"}


def pooling(bench: Bench) -> Table:
    rows = []
    for name, kind in _POOLINGS.items():
        result = bench.train(
            f"yang/{name}", bench.languages(["yelp_stars/en"]), {"preset": "yang2016", "model.pooling": kind}
        )
        rows.append((name, [result["dev"]["en"], result["test"]["en"]]))
    return Table("yang", ["model", "dev", "test"], rows, "accuracy")


if __name__ == "__main__":
    main(__doc__, {"pooling": pooling})
