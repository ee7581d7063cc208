"""A LightningDataModule per dataset, named after its reader: `CapDataModule`, `Stats19DataModule` and so on.

A dataset of your own gets one by subclassing `VideoDataModule` or `TabularDataModule`, with its class as `SOURCE`.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from roadrisk.core.registry import public_names
from roadrisk.datamodules.source import READERS, find_source

BASES = {
    "anticipation": "roadrisk.datamodules.video.datamodule.VideoDataModule",
    "severity": "roadrisk.datamodules.tabular.datamodule.TabularDataModule",
    "geo_context": "roadrisk.alerts.data.datamodule.ObjectDataModule",
}


def _class_name(dataset: str) -> str:
    return "".join(map(str.capitalize, dataset.split("-"))) + "DataModule"


@cache
def find_datamodule(dataset: str) -> Any:
    """The DataModule class for a name that `--dataset` takes."""
    source = find_source(dataset)
    attributes = {"SOURCE": source, "DATASET": dataset, "__module__": __name__, "__doc__": source.__doc__}
    return type(_class_name(dataset), (resolve_name(BASES[source.task]),), attributes)


def __dir__() -> list[str]:
    return sorted(map(_class_name, public_names(READERS)))


def __getattr__(name: str) -> Any:
    for dataset in public_names(READERS) if name.endswith("DataModule") else []:
        if name == _class_name(dataset):
            return find_datamodule(dataset)
    for base in BASES.values():
        if base.endswith(f".{name}"):
            return resolve_name(base)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
