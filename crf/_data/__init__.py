"""From users' X, y and weights to checked columns. Every refusal of input lives here."""
