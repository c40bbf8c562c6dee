"""The process that a worker starts for each flow run: Prefect's own, with less garbage collection."""

import gc
import runpy


def main() -> None:
    # Nearly all its objects come from imports and stay to the end. Searching them for garbage, while they are
    # made and again at the exit, would add seconds to every stage.
    gc.set_threshold(100_000)
    try:
        runpy.run_module("prefect.engine", run_name="__main__", alter_sys=True)
    finally:
        gc.freeze()
