import importlib.util
import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from popout.ops.scan import FusedScan, _kernels, four_directions, selective_scan
from popout.ops.scan.reference import reference_scan

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")


def loop_scan(x, delta, a, b, c, order):
    y = torch.zeros_like(x)
    for k, positions in enumerate(order.tolist()):
        h = x.new_zeros(len(x), *a.shape[1:])
        for t in positions:
            step = F.softplus(delta[:, k, t], threshold=700)[..., None]
            h = torch.exp(step * a[k]) * h + step * b[:, k, t, None] * x[:, t, :, None]
            y[:, t] = y[:, t] + (h * c[:, k, t, None]).sum(-1)
    return y


def assert_equals_loop(scan, batch, height, width, channels, states, spread=2.0, device="cpu"):
    torch.manual_seed(0)
    length = height * width
    inputs = [
        torch.randn(batch, length, channels),
        torch.randn(batch, 4, length, channels) * spread - 2,
        -torch.rand(4, channels, states) * states,
        torch.randn(batch, 4, length, states),
        torch.randn(batch, 4, length, states),
    ]
    order, dy = four_directions(height, width, torch.device("cpu")), torch.randn_like(inputs[0])
    results = []
    for function, place in ((scan, device), (loop_scan, torch.float64)):
        leaves = [tensor.to(place).clone().requires_grad_() for tensor in inputs]
        y = function(*leaves, order.to(leaves[0].device))
        results.append([y, *torch.autograd.grad(y, leaves, dy.to(y))])
    for got, wanted in zip(*results, strict=True):
        assert (got.cpu() - wanted).abs().max() <= 1e-4 * wanted.abs().max() + 1e-6


@given(
    st.integers(1, 2), st.integers(1, 7), st.integers(1, 7), st.integers(1, 40), st.integers(1, 9)
)
def test_values_and_gradients_equal_a_float64_loop(batch, height, width, channels, states):
    assert_equals_loop(selective_scan, batch, height, width, channels, states)


@pytest.mark.parametrize("scan", [selective_scan, reference_scan])
@pytest.mark.parametrize("spread", [1.0, 40.0])
def test_long_sequences_and_extreme_steps(scan, spread):
    assert_equals_loop(scan, 1, 13, 11, 32, 16, spread)


def test_backward_keeps_nothing_as_large_as_length_by_channels_by_state():
    sizes = []
    x = torch.randn(1, 64, 32, requires_grad=True)
    rest = torch.randn(1, 4, 64, 32), -torch.rand(4, 32, 16), *torch.randn(2, 1, 4, 64, 16)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        selective_scan(x, *rest, four_directions(8, 8, x.device))
    assert 0 < sum(sizes) < 64 * 32 * 16


def test_the_four_directions():
    assert four_directions(2, 3, torch.device("cpu")).tolist() == [
        [0, 1, 2, 3, 4, 5],
        [0, 3, 1, 4, 2, 5],
        [5, 4, 3, 2, 1, 0],
        [5, 2, 4, 1, 3, 0],
    ]


def test_shapes_that_do_not_fit_never_reach_a_kernel():
    x, order = torch.zeros(1, 4, 3), four_directions(2, 2, torch.device("cpu"))
    with pytest.raises(ValueError, match="do not fit"):
        selective_scan(x, x, torch.zeros(4, 3, 2), x, x, order)


@needs_triton
@pytest.mark.parametrize("variable", ["PATH", "CC"])
def test_without_a_c_compiler_a_gpu_uses_the_plain_scan_and_says_so(monkeypatch, variable):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, "nowhere")
    with pytest.warns(UserWarning, match="slow plain PyTorch.*C compiler"):
        assert _kernels.__wrapped__("cuda") is None


@needs_triton
def test_triton_kernels_equal_the_loop_in_the_interpreter():
    environment = {**os.environ, "TRITON_INTERPRET": "1"}  # read when the kernels are defined
    subprocess.run([sys.executable, __file__], env=environment, check=True)


@needs_triton
@pytest.mark.parametrize("architecture", [80, 90])
def test_triton_kernels_compile(architecture):
    import triton
    from triton.backends.compiler import GPUTarget

    from popout.ops.scan import gpu

    for kernel in (
        gpu.summarise_segments,
        gpu.chain_segments,
        gpu.scan_segments,
        gpu.unscan_segments,
    ):
        constants = gpu.tiling(484, 80)
        if "REVERSE" in kernel.arg_names:
            constants["REVERSE"] = architecture == 90
        kinds = dict.fromkeys("KLCN", "i32") | dict.fromkeys(constants, "constexpr")
        kinds["order"] = "*i64"
        signature = {name: kinds.get(name, "*fp32") for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, target=GPUTarget("cuda", architecture, 32)).asm["cubin"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_on_a_gpu():
    assert_equals_loop(selective_scan, 2, 13, 11, 72, 80, device="cuda")


if __name__ == "__main__":
    from popout.ops.scan import gpu

    def triton_scan(*inputs):
        return FusedScan.apply(gpu, inputs[-1], *inputs[:-1])

    assert_equals_loop(triton_scan, 2, 4, 5, 6, 3)
    assert_equals_loop(triton_scan, 1, 2, 5, 5, 80)
