import copy

import torch
from torch import nn
from torch.nn import functional

from lmk.training.batching import Batcher
from lmk.training.descent import Step, adamw, descend
from lmk.training.muon import Muon


def test_it_takes_the_steps_of_torchs_own_loop_and_scheduler():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.Conv2d(3, 1, 1)).to(memory_format=torch.channels_last)
    theirs, rates = copy.deepcopy(ours), [0.2, 1, 0.5]
    steps = [Step(rate, [torch.randn(4, 2, 5, 5)], [torch.randn(4, 1, 3, 3)]) for rate in rates]
    optimizer = adamw([{"params": list(ours.parameters())}], 0.1, 0.01, torch.device("cpu"))
    with torch.no_grad():
        descend("", ours, functional.mse_loss, [optimizer], steps[:2], Batcher())
        descend("", ours, functional.mse_loss, [optimizer], steps[2:], Batcher())

    optimizer = torch.optim.AdamW(theirs.parameters(), 0.1, (0.9, 0.98), weight_decay=0.01)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rates[step % 3])
    for step in steps:
        functional.mse_loss(theirs(*step.inputs), *step.targets).backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_muon_steps_as_torchs_does():
    gradients = torch.randn(3, 6, 2, 3, 3, generator=torch.Generator().manual_seed(0))
    ours, theirs = torch.ones(6, 2, 3, 3), torch.ones(6, 18)
    optimizers = Muon([ours], 0.1, 0.5), torch.optim.Muon([theirs], 0.1, 0.5, momentum=0.9, ns_steps=4)
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.flatten(1)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.flatten(1), theirs, atol=5e-3, rtol=0)
