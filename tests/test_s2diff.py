import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from popout.models import sampling
from popout.models.base import Targets
from popout.models.losses import saliency_loss
from popout.models.s2diff import diffusion
from popout.models.s2diff.ccgm import FrequencyExchange, InterSsm
from popout.models.s2diff.cim import Cim
from popout.models.ssm import Controller, CrossScan, ScanSizes

SIZES, HEIGHT, WIDTH = ScanSizes(8, 16, 3), 3, 4
ROWS = [(y, x) for y in range(HEIGHT) for x in range(WIDTH)]
COLUMNS = [(y, x) for x in range(WIDTH) for y in range(HEIGHT)]


def shaken(module):
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in module.parameters():
            weight += torch.randn_like(weight) * 0.3
    return module


def controls(controller, lifted, k, y, x):
    """Δ, B and C of direction k at one pixel, from the weights."""
    low, b, c = (
        controller.linear.weight.double().view(4, -1, 16)[k] @ lifted[0, y, x].double()
    ).split([1, 3, 3])
    return F.softplus(low @ controller.delta_weight[k].double() + controller.delta_bias[k, 0]), b, c


def recurrence(scan, inputs, at):
    """h = exp(ΔA) h + ΔB x and y = C h + D x, summed over the four directions."""
    total = torch.zeros_like(inputs).double()
    for k, path in enumerate([ROWS, COLUMNS, ROWS[::-1], COLUMNS[::-1]]):
        h, a = torch.zeros(16, 3).double(), -scan.log_rates[k].double().exp()
        for y, x in path:
            (delta, b, c), value = at(k, y, x), inputs[0, y, x].double()
            h = (delta[:, None] * a).exp() * h + torch.outer(delta * value, b)
            total[0, y, x] += h @ c + scan.skip[k] * value
    return total.float()


def test_inter_ssm_follows_equations_6_and_7():
    block = shaken(InterSsm(SIZES))
    maps, branches = torch.randn(2, 1, HEIGHT, WIDTH, 8), (block.first, block.second)
    lifted = [branch.lift(branch.norm(m)) for branch, m in zip(branches, maps, strict=True)]
    total = 0
    for own, other in ((0, 1), (1, 0)):

        def at(*place, own=own, other=other):
            mine, theirs = (
                controls(branches[i].controller, lifted[i], *place) for i in (own, other)
            )
            return mine[0], theirs[1], mine[2] + theirs[2]

        total += branches[own].gate(
            recurrence(block.scan, lifted[own], at), branches[own].norm(maps[own])
        )
    torch.testing.assert_close(block(*maps), block.out(total), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("source", ["noise", "condition", "none"])
def test_cim_follows_equations_8_to_10(source):
    cim = shaken(Cim(SIZES, attention=source, ssm=True))
    noise, condition = torch.randn(2, 1, 8, HEIGHT, WIDTH)
    weights = 1 if source == "none" else cim.attention(noise if source == "noise" else condition)
    x, c = ((weights * maps).permute(0, 2, 3, 1) for maps in (noise, condition))
    ssm = cim.ssm
    steering = ssm.lift_condition(ssm.norm(c))
    scanned = recurrence(
        ssm.scan, ssm.lift_noise(x), lambda *at: controls(ssm.controller, steering, *at)
    )
    wanted = x + c + ssm.out(ssm.gate(scanned, ssm.norm(c)))
    torch.testing.assert_close(
        cim(noise, condition).permute(0, 2, 3, 1), wanted, atol=1e-3, rtol=1e-3
    )


def test_frequency_exchange_follows_equations_4_and_5():
    exchange = FrequencyExchange(2)
    exchange.amplitudes = exchange.phases = torch.nn.ModuleList([torch.nn.Identity()] * 2)
    rgb, depth = torch.randn(2, 1, 2, 5, 6)
    r, d = np.fft.fft2(rgb.numpy()), np.fft.fft2(depth.numpy())
    for got, (amplitude, phase) in zip(exchange(rgb, depth), [(d, r), (r, d)], strict=True):
        assert np.allclose(
            got, np.fft.ifft2(abs(amplitude) * np.exp(1j * np.angle(phase))).real, atol=1e-4
        )


def test_a_constant_map_has_finite_gradients():
    maps = torch.stack([torch.zeros(1, 4, 8, 8), torch.ones(1, 4, 8, 8)]).requires_grad_()
    sum(part.square().sum() for part in FrequencyExchange(4)(*maps)).backward()
    assert maps.grad.isfinite().all()


def test_initial_values():
    step = F.softplus(Controller(SIZES).delta_bias)
    assert 0.00099 < step.min() < step.max() < 0.1001
    assert CrossScan(SIZES).log_rates.exp()[2, 5].tolist() == pytest.approx([1, 2, 3])


def test_the_schedule_is_bounded_and_shifted():
    got = sampling.log_snr(np.array([0, 0.5, 1]), 352) - 2 * math.log(64 / 352)
    assert got.tolist() == pytest.approx([15, 0, -15], abs=1e-6)


def test_a_sampling_step_lands_on_the_forward_process():
    torch.manual_seed(0)
    clean = torch.ones(1, 1, 400, 400)
    noisy = diffusion.add_noise(clean, torch.tensor([-1.0]))
    drawn = sampling.posterior_draw(noisy, clean, -1.0, 1.5, torch.randn_like(clean))
    signal = 1 / (1 + math.exp(-1.5))
    assert (float(drawn.mean()), float(drawn.var())) == pytest.approx(
        (signal**0.5, 1 - signal), abs=0.005
    )


def test_sampling_averages_the_steps_where_most_say_object():
    answers = iter(logit([[0.9, 0.9], [0.8, 0.2], [0.1, 0.1]]))
    got = sampling.sample(lambda noisy, _: next(answers) + 0 * noisy, 2, 3, [0])
    assert expit(got[0, 0, 0]).tolist() == pytest.approx([0.6, 0], abs=1.1e-3)


def test_noise_belongs_to_each_images_seed():
    def sample(seeds):
        return sampling.sample(lambda noisy, _: noisy, 8, 3, seeds)

    assert np.array_equal(sample([1, 2])[1], sample([2])[0])
    assert not np.allclose(sample([1]), sample([2]))


@given(st.integers(0, 2**60), st.integers(16, 300))
def test_the_noise_is_that_of_pytorch(seed, count):
    wanted = torch.randn(count, generator=torch.Generator().manual_seed(seed))
    np.testing.assert_allclose(sampling.normal_noise(seed, (count,)), wanted, atol=1e-4)


def test_damage_moves_only_the_boundary():
    torch.manual_seed(0)
    label = F.pad(torch.ones(4, 1, 40, 40), [20] * 4)
    changed = (diffusion.damage(label, 0.02) - label).abs() > 0.5
    assert changed.any() and not changed[..., 28:52, 28:52].any() and not changed[..., :12, :].any()


def test_the_loss_follows_equation_11():
    torch.manual_seed(0)
    logits, label = torch.randn(1, 1, 40, 36).double(), (torch.rand(1, 1, 40, 36) > 0.7).double()
    scribble = torch.randint(0, 3, label.shape)
    p, weight = logits.sigmoid(), 1 + 5 * (F.avg_pool2d(label, 31, 1, 15) - label).abs()
    sparse = -torch.cat([p[scribble == 1].log(), (1 - p[scribble == 2]).log()]).mean()
    entropy = -(weight * (label * p.log() + (1 - label) * (1 - p).log())).sum() / weight.sum()
    overlap = 1 - ((weight * p * label).sum() + 1) / ((weight * (p + label - p * label)).sum() + 1)
    got = saliency_loss(logits, Targets(label.float(), scribble, None))
    assert float(got) == pytest.approx(float(sparse + entropy + overlap), rel=1e-5)
