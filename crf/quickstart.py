"""A first look, on scikit-learn's diabetes data: ``python -m crf.quickstart``."""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score

from crf import CompositeRandomForestRegressor
from crf._extras import needs_extra
from crf.inspection import PairEffectDisplay, interaction_scores

__all__: list[str] = []


def _main() -> None:
    with needs_extra("plot"):
        from matplotlib.figure import Figure

    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    y = y.rename("disease progression")
    score = cross_val_score(CompositeRandomForestRegressor(random_state=0), X, y).mean()
    print(f"R squared on held-out patients: {score:.2f}\n")

    scores = interaction_scores(X, y, top=3)
    columns = ["feature_a", "feature_b", "effect", "p_adjusted"]
    print(scores[columns].to_string(index=False, float_format="{:.3g}".format), end="\n\n")

    figure = Figure(figsize=(7.5, 4), layout="constrained")
    best = scores["feature_a"][0], scores["feature_b"][0]
    PairEffectDisplay.from_data(X, y, best, ax=figure.subplots())
    figure.savefig("top_pairs.png", dpi=90)
    print("Saved top_pairs.png, a picture of the first pair.")


if __name__ == "__main__":
    _main()
