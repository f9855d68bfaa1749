"""The tail risk of a hedged portfolio, as a function of the logits of its weights."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm

START = np.array([0.2, -0.1, 0.4, 0.0])
RETURNS = np.random.default_rng(5).normal(0.001, 0.02, size=(60, 4))


def put_price(spot, strike, volatility, years):
    d1 = (np.log(spot / strike) + 0.5 * volatility**2 * years) / (volatility * np.sqrt(years))
    d2 = d1 - volatility * np.sqrt(years)
    return strike * norm.cdf(-d2) - spot * norm.cdf(-d1)


def model(logits):
    weights = softmax(logits)
    daily = np.asarray(RETURNS @ weights, dtype=np.float64)
    wealth = np.insert(np.cumprod(1 + daily), 0, 1.0)
    drawdown = np.max(1 - wealth / np.maximum.accumulate(wealth))
    volatility = np.sqrt(252 * weights @ np.cov(RETURNS, rowvar=False) @ weights)
    shortfall = -np.sort(daily)[: int(np.ceil(0.1 * daily.size))].mean()
    trend = np.polyfit(np.arange(wealth.size), np.log(wealth), 1)[0]
    at_risk = -np.percentile(daily, 5)
    return drawdown + shortfall + at_risk - 50 * trend + put_price(1.0, 0.95, volatility, 0.25)
