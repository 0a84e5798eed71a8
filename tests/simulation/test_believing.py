"""Unchanged code believes that it has a GPU, and stops believing when the simulation ends."""

import copy
import functools
import gc
import io
import sys
import threading

import numpy as np
import pytest

import nncompat

UNUSUAL = ("SparseAdam", "Muon")  # They take only sparse gradients, and only matrices.


def test_the_usual_questions(torch, gpu):
    cuda = torch.cuda
    assert (cuda.is_available(), cuda.device_count(), cuda.current_device()) == (True, 1, 0)
    assert cuda.get_device_capability() >= (8, 0)
    assert cuda.get_device_properties(0).total_memory >= cuda.mem_get_info()[0] > 0
    start, end, side = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True), cuda.Stream()
    with cuda.device(0), cuda.stream(side):
        start.record()
        x = torch.ones(2).pin_memory().cuda(non_blocking=True)
        x.record_stream(side)
        end.record()
    cuda.current_stream().wait_stream(side)
    cuda.synchronize()
    assert torch.equal(cuda.random.get_rng_state(), cuda.get_rng_state())
    assert cuda.memory.memory_allocated() / cuda.max_memory_allocated() == 1
    assert start.elapsed_time(end) > 0
    assert repr(x.requires_grad_()) == "tensor([1., 1.], device='cuda:0', requires_grad=True)"
    assert torch.nn.Linear(1, 1).to(x).weight.device == torch.device(0) == x.device


def test_a_default_device_ends_with_the_simulation(torch):
    with nncompat.simulate_cuda():
        torch.set_default_tensor_type(torch.cuda.FloatTensor)
        assert torch.nn.Linear(2, 2).weight.is_cuda
        assert torch.Tensor(2).is_cuda
        assert not torch.zeros(1, device="cpu").is_cuda
    assert torch.zeros(1).device.type == "cpu"
    assert torch.overrides._get_current_function_mode_stack() == []


def test_new_takes_a_storage_as_a_loaders_worker_gives_it(torch, gpu):
    storage = torch.ones(4)._typed_storage()
    assert torch.ones(1).new(storage).data_ptr() == storage._data_ptr()


def test_mixed_precision_trains_and_skips_a_step_that_overflows(torch, gpu):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(4, 1).cuda(), torch.randn(16, 4, device="cuda")
    optimizer, scaler = (
        torch.optim.SGD(model.parameters(), 0.1),
        torch.amp.GradScaler(init_scale=2**30),
    )
    for _ in range(80):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = torch.nn.functional.mse_loss(model(x), x[:, :1])
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() < 2**20
    assert loss.item() < 0.01


def test_every_optimizer_gives_the_cpus_weights(torch):
    def trained(kind, device):
        torch.manual_seed(0)
        model = torch.nn.GRU(2, 3).to(device)
        optimizer, x = kind(model.parameters(), lr=0.01), torch.randn(4, 2).to(device)

        def closure():
            optimizer.zero_grad()
            (loss := model(x)[0].square().sum()).backward()
            return loss

        for _ in range(2):
            optimizer.step(closure)
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return model.weight_hh_l0.detach().cpu()

    kinds = set(torch.optim.Optimizer.__subclasses__()) | {torch.optim.AdamW}
    usual = [k for k in kinds if k.__name__ in dir(torch.optim) and k.__name__ not in UNUSUAL]
    assert len(usual) > 10
    for kind in usual:
        expected = trained(kind, "cpu")
        with nncompat.simulate_cuda():
            torch.testing.assert_close(trained(kind, "cuda"), expected)


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_draws_the_same_dropout_again(reentrant, torch, gpu):
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(lambda t: torch.dropout(t, 0.5, True), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_a_derivative_that_cuda_cannot_make_deterministic(torch, gpu):
    x, pool = torch.ones(1, 1, 4, 4, requires_grad=True), torch.nn.functional.adaptive_avg_pool2d
    pool(x.cuda(), 3).sum().backward()
    torch.use_deterministic_algorithms(True)
    try:
        pool(x, 3).sum().backward()
        pool(x.cuda(), 1).sum().backward()  # It is a mean.
        with pytest.raises(RuntimeError, match="deterministic implementation"):
            pool(x.cuda(), 3).sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_generator_has_a_state_of_its_own(torch, gpu):
    generator = torch.Generator("cuda").manual_seed(3)
    twin = copy.deepcopy(generator)
    assert isinstance(generator, torch.Generator)
    assert (generator.initial_seed(), twin.device.type) == (3, "cuda")
    draws = [torch.rand(4, device="cuda", generator=each) for each in (generator, twin)]
    assert torch.equal(*draws)


def test_a_saved_file_keeps_its_devices_and_loads_without_the_simulation(torch):
    file = io.BytesIO()

    def load(**options):
        file.seek(0)
        return torch.load(file, weights_only=True, **options)

    with nncompat.simulate_cuda():
        torch.save({"weight": torch.ones(2).cuda(), "step": torch.ones(1)}, file)
    assert load()["weight"].numpy().tolist() == [1, 1]
    with nncompat.simulate_cuda():
        assert [value.is_cuda for value in load().values()] == [True, False]
        assert not load(map_location="cpu")["weight"].is_cuda
        assert not load(map_location=lambda storage, where: storage)["weight"].is_cuda
        assert load(map_location=lambda storage, where: storage.cuda(0))["step"].is_cuda


def test_a_collected_cycle_does_not_move_a_tensor(torch, gpu):
    x = torch.ones(2).cuda()
    cycle = [x.untyped_storage()]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert x.is_cuda


@pytest.mark.parametrize("kind", ["script", "trace"])
def test_torchscript_modules_keep_their_device(kind, torch, gpu):
    file, x, layer = io.BytesIO(), torch.ones(2).cuda(), torch.nn.Linear(2, 2).cuda()
    module = torch.jit.script(layer) if kind == "script" else torch.jit.trace(layer, x)
    torch.jit.save(module, file)
    for copied in copy.deepcopy(module), torch.jit.load(io.BytesIO(file.getvalue())):
        assert copied(x).is_cuda
    assert not torch.jit.load(io.BytesIO(file.getvalue()), "cpu")(x.cpu()).is_cuda


def test_compiled_and_scripted_code_is_still_judged(torch, gpu):
    def shifted(x):
        return x + torch.ones(2)

    x = torch.ones(2).cuda()
    for wrapped in torch.compile(shifted), torch.jit.script(shifted):
        with pytest.raises(RuntimeError, match="same device"):
            wrapped(x)
    assert torch.jit.script(torch.nn.Linear(2, 2).cuda())(x).is_cuda
    assert len(gpu.notes) == 2


def test_what_cannot_be_simulated_says_so(torch, gpu):
    with pytest.raises(nncompat.NotSimulated, match="a CUDA graph cannot be simulated"):
        torch.cuda.CUDAGraph()
    with pytest.raises(nncompat.NotSimulated, match="another library"):
        np.from_dlpack(torch.ones(1).cuda())
    assert (len(gpu.not_simulated), gpu.findings) == (2, [])


def _attributes(torch):
    modules = [m for name, m in sys.modules.items() if name.partition(".")[0] == "torch"]
    owners = [*modules, torch.backends.cudnn.m, threading.Thread, torch.nn.RNNBase, torch.Tensor]
    owners += torch.autograd.Function, torch.UntypedStorage, torch._C.ScriptMethod
    return {(id(o), name): v for o in owners for name, v in vars(o).items() if callable(v)}


def test_leaving_undoes_every_patch_even_after_an_error(torch):
    with nncompat.simulate_cuda():  # For what it imports.
        pass
    before, finders = _attributes(torch), list(sys.meta_path)
    with pytest.raises(ZeroDivisionError), nncompat.simulate_cuda(), nncompat.simulate_cuda():  # noqa: PT012
        kept = torch.cuda.is_available, torch.FloatTensor, torch.ones(1).cuda()
        _ = 1 / 0
    after = _attributes(torch)
    assert after.keys() == before.keys()
    assert all(after[key] is value for key, value in before.items())
    assert sys.meta_path == finders
    assert kept[0]() is False
    assert kept[2].double().type(kept[1]).numpy().dtype == np.float32
    with pytest.raises((AssertionError, RuntimeError), match=r"CUDA|NVIDIA"):
        torch.ones(1).cuda()


_answer = None


@functools.cache
def cached_answer():
    return sys.modules["torch"].cuda.is_available()


def global_answer():
    global _answer
    if _answer is None:
        _answer = sys.modules["torch"].cuda.is_available()
    return _answer


def test_an_answer_that_was_kept_is_forgotten():
    with nncompat.simulate_cuda():
        assert (cached_answer(), global_answer()) == (True, True)
    assert (cached_answer(), global_answer()) == (False, False)


def test_dynamo_that_is_first_imported_in_the_simulation_works_after_it(project):
    code = """
        import nncompat, torch
        with nncompat.simulate_cuda():
            torch.optim.SGD(torch.nn.Linear(1, 1).cuda().parameters())
        graphs = []
        backend = lambda graph, inputs: graphs.append(graph) or graph
        step = lambda x: torch.from_numpy(x.numpy() + torch.cuda.is_available()).sin()
        print(torch.compile(step, backend=backend, fullgraph=True)(torch.zeros(1)), len(graphs))
    """
    assert project.python(project.write("a.py", code)).strip() == "tensor([0.]) 1"
