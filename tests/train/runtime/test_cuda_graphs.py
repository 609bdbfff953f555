import gc
import weakref
from contextlib import contextmanager
from unittest.mock import MagicMock

import torch

from turnover_train.runtime.cuda_graphs import Graphed


def test_no_graph_is_collected_during_a_capture(monkeypatch):
    seen = []
    old = MagicMock()
    old.cycle = old  # so that only the garbage collector can free it

    @contextmanager
    def capture(*arguments, **options):
        seen.append((gc.isenabled(), garbage() is None))
        yield

    garbage = weakref.ref(old)
    del old
    monkeypatch.setattr(torch, "cuda", MagicMock(graph=capture))
    assert Graphed(torch.neg)(torch.ones(())) == -1
    assert seen == [(False, True)] and gc.isenabled()
