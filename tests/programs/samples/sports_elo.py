"""How well Elo ratings predict a season."""

import math


def main(k, home_advantage, games):
    rating = {}
    loss = 0
    for game in games:
        home, away = (rating.setdefault(game[side], 1500) for side in ("home", "away"))
        expected = 1 / (1 + 10 ** ((away - home - home_advantage) / 400))
        goals_for, goals_against = map(int, game["score"].split("-"))
        result = 0.5 if goals_for == goals_against else float(goals_for > goals_against)
        loss -= result * math.log(expected) + (1 - result) * math.log1p(-expected)
        rating[game["home"]] += k * (result - expected)
        rating[game["away"]] -= k * (result - expected)
    return loss / len(games)


def inputs():
    rows = [("a", "b", "2-1"), ("b", "c", "0-0"), ("c", "a", "1-3"), ("b", "a", "10-2")]
    return [(24.0, 50.0, [{"home": h, "away": a, "score": s} for h, a, s in rows])]


WRT = (0, 1)
