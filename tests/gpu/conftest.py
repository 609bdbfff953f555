import pytest
import torch


def pytest_collection_finish():
    if not torch.cuda.is_available():
        pytest.exit(f"These tests need a CUDA GPU, and torch {torch.__version__} finds none", 2)
