name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install, with PyTorch's CPU build
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install -e ".[test,lint,docs]"
      - name: Test
        run: pytest -n 2 --cov
      - name: Lint
        run: pre-commit run --all-files && mypy
      - name: Build the manual
        run: sphinx-build -W docs build/manual
