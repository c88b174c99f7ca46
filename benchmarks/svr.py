"""SVR fit, grid search and inference against scikit-learn-intelex and skl2onnx's stock export.

Real measurements, one thread: AIRSILL_DATA=FOLDER python benchmarks/svr.py [STATION]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import skl2onnx
import sklearn.svm
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from airsill_trainer.estimators import FastSVR, TunedSVR
from airsill_trainer.estimators.svr import PAPER_SPREAD
from airsill_trainer.export import to_onnx
from regression import beijing

CELL = {"C": 1000, "epsilon": 0.1, "gamma": 0.5}
# Four of the 48 cells, as (C, ε, σ): each ε and each σ once, and every C.
SAMPLE = [(1000, 0.05, 0.5), (500, 0.5, 1), (2000, 0.1, 2), (1000, 0.2, 5)]


def peer(**arguments):
    from sklearnex.svm import SVR

    return SVR(**arguments, n_jobs=1)


def peer_grid_s(problem):
    """The peer's time for 48 cells, from `SAMPLE`, on the rows and in the unit of `TunedSVR`."""
    cut, unit = round(0.8 * len(problem.y)), problem.y.std() / PAPER_SPREAD
    tuning = problem._replace(X=problem.X[:cut], y=problem.y[:cut])
    models = (peer(C=C * unit, epsilon=e * unit, gamma=0.5 / s**2) for C, e, s in SAMPLE)
    return 48 * np.mean([tuning.run(model).cpu_s for model in models])


def stock_export(fitted, problem):
    """skl2onnx's graph of scikit-learn's SVR on the peer's support vectors, to spare a slow fit."""
    stock = sklearn.svm.SVR(**CELL).fit(problem.X[:10], problem.y[:10])
    stock.support_, stock.support_vectors_ = fitted.support_, fitted.support_vectors_
    stock.dual_coef_, stock.intercept_ = fitted.dual_coef_, fitted.intercept_
    rows = problem.X_test[:100].astype(np.float32)
    graph = skl2onnx.to_onnx(stock, rows)
    [found] = session_of(graph).run(None, {"X": rows})
    np.testing.assert_allclose(found.ravel(), fitted.predict(problem.X_test[:100]), atol=2)
    return graph


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def row_us(*sides):
    """Microseconds to predict one row, for each (graph, rows), in the best of ten passes.

    The sides take turns, so that a busy spell of the machine cannot fall on one alone.
    """
    sides = [(session_of(graph), [{"X": row[None]} for row in X[:2000]]) for graph, X in sides]
    return np.min([[pass_us(*side) for side in sides] for _ in range(10)], axis=0)


def pass_us(session, feeds):
    start = time.process_time()
    for feed in feeds:
        session.run(None, feed)
    return (time.process_time() - start) / len(feeds) * 1e6


def main(station="Aotizhongxin"):
    problem = beijing(os.environ["AIRSILL_DATA"], station).scaled()
    theirs, ours = peer(**CELL), FastSVR(**CELL)
    with threadpool_limits(1):
        their_fit, our_fit = problem.run(theirs), problem.run(ours)
        grids = peer_grid_s(problem), problem.run(TunedSVR()).cpu_s
    stock, graph = stock_export(theirs, problem), to_onnx(ours, problem.X)
    single = problem.X_test.astype(np.float32)
    figures = {
        "One fit, CPU s": (their_fit.cpu_s, our_fit.cpu_s),
        "Its test RMSE, µg/m³": (their_fit.rmse, our_fit.rmse),
        "48-cell grid, CPU s (peer: 4 cells × 12; ours: all, and the refit)": grids,
        "Inference of one row, µs": row_us((stock, single), (graph, problem.X_test)),
        "ONNX file, KB": (stock.ByteSize() / 1000, graph.ByteSize() / 1000),
    }
    print(f"| {station} SO2, {len(problem.y):,} rows | Peer | Airsill | Peer / Airsill |")
    print("|---|--:|--:|--:|")
    for name, (their, our) in figures.items():
        print(f"| {name} | {their:.2f} | {our:.2f} | {their / our:.3f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
