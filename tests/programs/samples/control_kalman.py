"""The likelihood of a track under a Kalman filter, with missed detections."""

import numpy as np


def main(q, r, measurements, dt=0.5):
    F = np.array([[1, dt], [0, 1]])
    H = np.array([[1.0, 0.0]])
    x, P = np.zeros(2), np.eye(2) * 10
    nll = 0.0
    for z in measurements:
        x, P = F @ x, F @ P @ F.T + np.diag([q / 4, q])
        if z is None:
            continue
        y = z - H @ x
        S = H @ P @ H.T + r
        K = P @ H.T @ np.linalg.inv(S)
        x = x + K @ y
        P = (np.identity(2) - K @ H) @ P
        nll += 0.5 * (y @ np.linalg.solve(S, y) + np.log(2 * np.pi * np.linalg.det(S)))
    return float(nll)


def inputs():
    return [(0.1, 0.4, [0.2, 0.9, None, 2.2, 2.4])]


WRT = (0, 1, 2)
