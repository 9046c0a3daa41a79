"""Running a whole stream."""

import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Literal

from .. import _native
from .._arrays import Array, Path, Space
from .._progress import Progress
from ._config import Config, Detection, Fill, Header, header_text
from ._results import Records, Spectra, Totals
from ._ring import Ring
from ._samples import as_array, check_samples, is_complex, lend_bytes, long_axes


def _files(source: Any) -> list[Path]:
    listed = source if isinstance(source, list | tuple) else [source]
    return list(listed) if listed and isinstance(listed[0], str | os.PathLike) else []


def run(
    source: Path | Sequence[Path] | Ring | Array,
    fft_length: int,
    accumulate: int,
    *,
    detection: Detection = "power",
    fill: Fill = "lagged",
    header: Header | None = None,
    bits: int | None = None,
    polarisations: int | None = None,
    block_bytes: int | None = None,
    heap_bytes: int | None = None,
    side_channels: int | None = None,
    selected_side_channel: int | None = None,
    selected_bit: int | None = None,
    output: Path | Ring | None = None,
    levels: tuple[float, float] | None = None,
    record_layout: Literal["v2020", "v2019"] = "v2020",
    diode_kelvin: float | None = None,
    keep_records: bool | None = None,
    on_record: Callable[[Records], object] | None = None,
    device: str = "auto",
    progress: Progress = False,
) -> Spectra:
    """Makes the spectra of a whole stream, the partial last record included.

    From ``bits`` to ``selected_bit`` the arguments are those of ``Config`` and ``Heaps``; what is None comes
    from the header. A stream is gated if the size of its blocks is known.

    Args:
        source: DADA files that follow each other, one observation of a ring, or data in memory.
        fft_length: Samples in a frame.
        accumulate: Frames summed into a record.
        detection: A power spectrum for each polarisation, or Stokes I, Q, U and V.
        fill: What stands in for the other gate's samples.
        header: That of data in memory. Without one they are 8-bit samples, as ``[samples]`` or ``[samples, 2]``.
        output: A ring, or a file: SIGPROC for ``.fil``, NumPy for ``.npz``, and otherwise DADA.
        levels: For 8-bit output, the samples' standard deviation and the one wanted of the result.
        record_layout: Which version of psrdada_cpp the output's records follow.
        diode_kelvin: The noise diode's temperature, which adds the system temperature to an ``.npz``.
        keep_records: Whether the result has every record. By default it does if they go nowhere else.
        on_record: Is called with each record as it is finished. An exception stops the run.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: True, or a function of the stage, the amount done and the total.
    """
    files, samples = _files(source), None
    if record_layout not in ("v2020", "v2019"):
        raise ValueError(f"record_layout is {record_layout!r}, and not 'v2020' or 'v2019'")
    if not files and not isinstance(source, Ring):
        samples = as_array(source)
        if header is None:
            shape = long_axes(samples)
            is_pair = len(shape) > 1 and 2 in (shape[0], shape[-1]) and not block_bytes
            polarisations = polarisations or (2 if is_pair else 1)
            header = {"NBIT": bits or 8, "NPOL": polarisations, "NDIM": 2 if is_complex(samples) else 1}
    elif header is not None:
        raise TypeError("only data in memory take a header")

    config: Config | None = None

    def config_of(arriving: dict[str, Any]) -> Config:
        nonlocal config
        config = config or Config._of(arriving, fft_length, accumulate, fill, detection)
        return config

    def records(arriving: dict[str, Any], arrays: Sequence[Any]) -> Records:
        return Records(config_of(arriving), *arrays)

    options = SimpleNamespace(
        fft_length=fft_length,
        accumulate=accumulate,
        detection=detection,
        fill=fill,
        bits=bits,
        polarisations=polarisations,
        block_bytes=block_bytes,
        heap_bytes=heap_bytes,
        side_channels=side_channels,
        selected_side_channel=selected_side_channel,
        selected_bit=selected_bit,
    )
    text, data = header_text(header or b""), None
    if samples is not None:
        check_samples(samples, config_of(_native.spectrometer_resolve(options, text)))
        data = lend_bytes(Space(device), samples)
    job = {
        "files": files,
        "ring": source.key if isinstance(source, Ring) else None,
        "header": text,
        "output_file": None if isinstance(output, Ring) else output,
        "output_ring": output.key if isinstance(output, Ring) else None,
        "levels": levels,
        "v2019": record_layout == "v2019",
        "diode_kelvin": diode_kelvin,
        "keep_records": output is None and on_record is None if keep_records is None else keep_records,
        "on_record": None if on_record is None else lambda *found: on_record(records(*found)),
        "device": device,
    }
    found = _native.spectrometer_run(job, data, options, progress)
    return Spectra(records(found.pop("input"), found.pop("records")), totals=Totals(*found.pop("totals")), **found)
