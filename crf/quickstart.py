"""A first look, on scikit-learn's wine data: ``python -m crf.quickstart``."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from crf import CompositeRandomForestClassifier
from crf._extras import needs_extra
from crf.dropout import dropout_mask
from crf.inspection import PairPlaneDisplay, TopPairsDisplay, rank_pairs

__all__: list[str] = []


def _main() -> None:
    with needs_extra("plot"):
        from matplotlib.figure import Figure

    X, y = load_wine(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    forest = CompositeRandomForestClassifier(random_state=0).fit(X_train, y_train)
    print(f"Accuracy on held-out wines: {forest.score(X_test, y_test):.3f}\n")

    ranking = rank_pairs(forest, top=5)
    print(ranking.to_string(float_format="{:.2f}".format), end="\n\n")

    mask = dropout_mask(forest.pooled_pair_importances_)
    print(f"Eq. 14 keeps {mask[np.triu_indices_from(mask, 1)].mean():.0%} of the pairs:")
    print(mask.astype(int), end="\n\n")

    figure = Figure(figsize=(13, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    TopPairsDisplay.from_estimator(forest, top=10, ax=left)
    best = ranking["feature_a"][0], ranking["feature_b"][0]
    PairPlaneDisplay.from_estimator(forest, X_train, y_train, best, ax=right)
    figure.savefig("top_pairs.png", dpi=90)
    print("Saved top_pairs.png")


if __name__ == "__main__":
    _main()
