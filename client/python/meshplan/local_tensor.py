"""A rank's local tensor, and where its elements lie in the whole."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

# For each dim, ascending runs of the whole tensor's indices. A shard is their product.
Region = tuple[tuple[range, ...], ...]


def region_of(boxes: Iterable[Mapping[str, Any]]) -> Region:
    """Of all the boxes of one shard, each with `offset` and `shape`."""
    spans = (zip(box["offset"], box["shape"], strict=True) for box in boxes)
    return tuple(
        tuple(range(at, at + size) for at, size in sorted(set(of_dim)))
        for of_dim in zip(*spans, strict=True)
    )


def shape_of(region: Region) -> list[int]:
    return [sum(map(len, runs)) for runs in region]


def _places(held: Sequence[range], wanted: Sequence[range]) -> tuple[range, ...]:
    """Where the indices that both have stand among `held`."""
    places, passed, first = [], 0, 0
    for run in held:
        while first < len(wanted) and wanted[first].stop <= run.start:
            first += 1
        for index in range(first, len(wanted)):
            if wanted[index].start >= run.stop:
                break
            start, stop = max(run.start, wanted[index].start), min(run.stop, wanted[index].stop)
            places.append(range(passed + start - run.start, passed + stop - run.start))
        passed += len(run)
    return tuple(places) or (range(0),)


class LocalTensor:
    """Its methods act on what it has of another region, in row-major order."""

    def __init__(self, region: Region, tensor: torch.Tensor) -> None:
        if list(tensor.shape) != shape_of(region):
            raise ValueError(
                f"this rank's shard has shape {shape_of(region)}, not {list(tensor.shape)}"
            )
        self.region, self.tensor = region, tensor

    def count(self, region: Region) -> int:
        return math.prod(shape_of(self._shared(region)))

    def read(self, region: Region) -> torch.Tensor:
        return self.tensor[self._index(self._shared(region))].flatten()

    def write(self, region: Region, flat: torch.Tensor) -> None:
        """Takes the values from the start of `flat`."""
        shared = self._shared(region)
        shape = shape_of(shared)
        self.tensor[self._index(shared)] = flat[: math.prod(shape)].view(shape).to(self.tensor)

    def view(self, box: Mapping[str, Any]) -> torch.Tensor:
        """Of a box that lies within one of its own."""
        return self.tensor[self._index(self._shared(region_of([box])))]

    def _shared(self, region: Region) -> Region:
        return tuple(_places(*runs) for runs in zip(self.region, region, strict=True))

    def _index(self, places: Region) -> tuple[slice | torch.Tensor, ...]:
        """Slices where they suffice, since they give a view."""
        if all(len(runs) == 1 for runs in places):
            return tuple(slice(run.start, run.stop) for (run,) in places)
        device = self.tensor.device
        indices = [
            torch.cat([torch.arange(run.start, run.stop, device=device) for run in runs])
            for runs in places
        ]
        return tuple(torch.meshgrid(indices, indexing="ij"))
