name: Leaderboard

on:
  pull_request:
    paths: [leaderboard/**, oodbench/**, .github/workflows/leaderboard.yml]
  push:
    branches: [main]
    paths: [leaderboard/**, oodbench/**, .github/workflows/leaderboard.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: Check the entries and build the site
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install .
      - run: oodbench leaderboard build --out site
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site

  publish:
    name: Publish to Pages
    if: github.ref == 'refs/heads/main'
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
