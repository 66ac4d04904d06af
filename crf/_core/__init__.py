"""The compiled loops. They know nothing of scikit-learn, joblib or the frameworks."""
