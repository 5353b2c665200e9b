"""A snow and soil bucket model, scored by Nash-Sutcliffe efficiency, with gaps in the record."""

import numpy as np


def main(params, weather, observed):
    snow = soil = 0.0
    flow = []
    for rain, temp in weather:
        if temp < params["threshold"]:
            snow += rain
            rain = 0
        melt = min(snow, params["melt"] * max(temp, 0))
        snow -= melt
        soil += rain + melt
        spill = max(0, soil - params.get("capacity", 20.0))
        soil -= spill
        flow.append(spill + params["k"] * soil)
        soil *= 1 - params["k"]
    flow = np.array(flow)
    ok = ~np.isnan(observed)
    return 1 - np.sum((flow[ok] - observed[ok]) ** 2) / np.var(observed[ok]) / ok.sum()


def inputs():
    weather = np.array([[5, -3], [12, -1], [3, 2], [25, 6], [0, 4], [1, 9.0]])
    observed = np.array([0, 0.1, np.nan, 9, 4, 3])
    return [({"threshold": 0.5, "melt": 1.7, "k": 0.2}, weather, observed)]


WRT = (0,)
