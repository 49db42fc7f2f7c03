import pytest


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Tiny networks gain nothing from more, and PyTorch's idle threads spin against the other test workers."""
    torch = pytest.importorskip("torch")
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)


@pytest.fixture
def without_trial_export(monkeypatch):
    """Tracing a network takes far longer than training a tiny one."""
    monkeypatch.setattr("medmeld.training.loop.check_export", lambda *_: None)


@pytest.fixture
def without_export(monkeypatch, without_trial_export):
    monkeypatch.setattr("medmeld.training.loop.export_network", lambda *_: 0.0)
