"""Where parallel work runs: in local processes, or on Dask."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from airsill.errors import InputError

CONNECT_TIMEOUT_S, WORKERS_TIMEOUT_S = 10, 60


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[None]:
    """Local processes, by default one per core, or the workers of a Dask scheduler."""
    if scheduler is None:
        with joblib.parallel_config("loky", n_jobs=jobs or -1, inner_max_num_threads=1):
            yield
        return
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {scheduler} cannot be reached ({error}). Check its address."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, WORKERS_TIMEOUT_S)
        except TimeoutError:
            raise InputError(f"--scheduler {scheduler} has no workers. Start one.") from None
        with joblib.parallel_config("dask", n_jobs=-1):
            yield
