"""The linear part of a transfer function from one of its inputs."""

import dataclasses

import numpy as np
import pandas as pd

from ...core._records import Record
from ...core._units import with_units
from ._parameters import named
from ._parts import Parts
from ._running import channel_columns, run
from ._sampling import read_samples
from ._uncertainty import Evidence, summarised


def sliced(parts: Parts, position: int) -> Parts:
    name = parts.channels[position]
    return dataclasses.replace(
        parts,
        dynamics=parts.dynamics.only(position),
        inputs=(name,),
        point=(parts.point[position],),
        nonlinearity=None,
        probes=tuple(probe for probe in parts.probes if probe.input == name),
    )


def sliced_evidence(parts: Parts, evidence: Evidence, position: int) -> Evidence:
    """Its record has the same residuals as the whole model's."""
    summary, part, name = evidence.summary, sliced(parts, position), parts.channels[position]
    samples = summary.samples
    columns = {
        name: channel_columns(parts, samples)[:, position],
        parts.output: samples.record[parts.output].to_numpy(),
    }
    whole = run(parts, [parts], samples, {}, samples)[0]

    def read(observed: np.ndarray) -> Record:
        table = pd.DataFrame(columns | {parts.output: observed})
        ends = np.cumsum([len(frame) for frame in samples.frames])
        frames = [table.iloc[end - len(f) : end].set_axis(f.index) for f, end in zip(samples.frames, ends, strict=True)]
        return samples.shaped([with_units(frame, samples.units) for frame in frames])

    alone = read_samples(read(columns[parts.output]), part.inputs, [parts.output], parts.reading)
    own = run(part, [part], alone, {}, alone)[0]
    alone = read_samples(read(columns[parts.output] - whole + own), part.inputs, [parts.output], parts.reading)

    names = list(summary.estimates)
    known = {key: next((k for k in (f"{key}_{name}", key) if k in names), None) for key in named(part)}
    kept = {key: names.index(old) for key, old in known.items() if old is not None}
    return summarised(
        alone,
        {output: sigma**2 for output, sigma in summary.sigma.items()},
        summary.log_likelihood,
        {key: summary.estimates[names[row]] for key, row in kept.items()},
        evidence.root[list(kept.values())],
        [key for key, row in kept.items() if np.isinf(summary.standard_errors[names[row]])],
        summary.settings,
    )
