"""The leaderboard: small entry files made from results, and the static site made from those files."""
