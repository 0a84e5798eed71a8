"""The kinds behind single measured rows: moves, generator states, streams and waiting."""

import copy
import pickle
import runpy
from pathlib import Path

import pytest

import nncompat

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "placement.py"
FORBIDDING = "torch.cuda.set_sync_debug_mode('error')\n"


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("dev(V).set_(host(V))", "different device"),
        ("host(V).set_(source=dev(V).untyped_storage())", "different device"),
        ("dev(V).set_()", "dev"),
        ("copy.deepcopy(dev(V))", "dev"),
        ("torch.zeros(3, out=dev(V), device='cpu')", "out parameter"),
        ("torch.randn(3, out=dev(V), device='cuda')", "dev"),
        ("torch.asarray(np.ones(2), device='cuda', copy=False)", "alias"),
        ("torch.asarray(dev(V), device='cuda', copy=False)", "dev"),
        ("torch.cuda.set_rng_state(torch.get_rng_state())", "wrong size"),
        ("torch.set_rng_state(torch.cuda.get_rng_state())", "wrong size"),
        ("torch.Generator('cuda').set_state(torch.cuda.get_rng_state().cuda())", "ByteTensor"),
        ("torch.fft.rfft(dev(V).half())", "powers of two"),
        ("torch.fft.rfft(dev(V).half(), n=4)", "dev"),
        ("torch.fft.fft(dev(X).half(), None, 0)", "dev"),
        ("torch.fft.fft2(dev(X).half())", "powers of two"),
        ("torch.fft.irfftn(torch.fft.rfftn(dev(X).half(), (2, 4)))", "dev"),
        ("torch.fft.irfft(dev(V).half(), 6)", "powers of two"),
        ("nn.parallel.gather([dev(V), host(V)], 0)", "CPU tensors"),
        (FORBIDDING + "dev(V)", "synchronizing"),
        (FORBIDDING + "torch.ones(1, device='cuda').nonzero()", "synchronizing"),
        (FORBIDDING + "host(V).cuda(non_blocking=True) * host(1.0).item()", "dev"),
    ],
)
def test_calls_like_the_measured_ones(call, outcome, gpu):
    found = runpy.run_path(BENCHMARK)["outcome_of"](call)
    assert outcome in found["error"] if "error" in found else outcome == found["outcome"]


def test_a_model_moved_before_backward_fails_at_its_step(gpu, torch):
    model = torch.nn.Linear(3, 2)
    loss = model(torch.ones(3)).sum()
    model.cuda()
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="same device"):
        torch.optim.SGD(model.parameters(), 1).step()
    model.cpu().cuda()  # Which takes the gradients along.
    with pytest.raises(RuntimeError, match="on cpu is added to one on cuda"):
        loss.backward()


def test_an_earlier_graph_does_not_misplace_later_gradients(gpu, torch):
    model, seen = torch.nn.Linear(3, 2), []
    model.weight.register_hook(seen.append)
    losses = []
    for device in "cpu", "cuda", "cpu", "cuda":
        losses.append(model.to(device)(torch.ones(3, device=device)).sum())
        model.cpu().to(device)  # As to save it.
        losses[-1].backward()
        assert model.weight.grad.device.type == seen[-1].device.type == device
    assert model.weight.grad.tolist() == [[4] * 3] * 2


def test_moving_only_the_data_leaves_the_gradient(gpu, torch):
    weight = torch.ones(2, requires_grad=True)
    weight.sum().backward()
    weight.data = weight.data.cuda()
    assert (weight.is_cuda, weight.grad.is_cuda) == (True, False)


def test_a_generators_state_is_a_gpus(gpu, torch):
    def draw(generator=None):
        return torch.rand(4, device="cuda", generator=generator).tolist()

    own = torch.Generator("cuda").manual_seed(7)
    first, twin = draw(own), copy.deepcopy(own)
    assert own.get_state().tolist() == [7, *[0] * 7, 4, *[0] * 7]
    torch.cuda.set_rng_state(own.get_state())
    torch.nn.functional.dropout(torch.ones(2).cuda(), training=False)  # It draws nothing.
    assert first != draw(own) == draw(twin) == draw()
    assert draw(own.manual_seed(7 + 2**32)) != first == draw(own.manual_seed(7))


def test_lstsq_has_a_gpus_driver(gpu, torch):
    matrix = torch.eye(3, 2)
    assert torch.linalg.lstsq(matrix, matrix).rank.numel() == 1
    assert torch.linalg.lstsq(matrix.cuda(), matrix.cuda()).rank.numel() == 0


def test_streams_and_the_debug_mode_end_with_the_simulation(torch):
    real = torch.Stream, torch.Event, torch.Tensor.set_
    for _ in range(2):
        with nncompat.simulate_cuda() as simulation:
            assert torch.ones(1).cuda().item() == 1
            assert torch.cuda.current_stream() is torch.cuda.default_stream()
            with torch.Stream("cuda") as stream, torch.cuda.stream(None):
                assert torch.cuda.current_stream() is stream
            assert isinstance(stream, torch.Stream)
            torch.cuda.set_stream(stream)
            torch.cuda.set_sync_debug_mode(2)
        assert "synchronize" in simulation.notes[0]
    assert real == (torch.Stream, torch.Event, torch.Tensor.set_)


def test_patched_functions_that_a_model_may_hold_can_be_pickled(torch):
    from torch.utils.checkpoint import CheckpointFunction

    def held():
        return [CheckpointFunction.apply, torch.from_numpy, torch.Generator]

    with nncompat.simulate_cuda():
        saved = pickle.dumps(held())
    assert pickle.loads(saved) == held()
