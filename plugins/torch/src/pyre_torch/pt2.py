"""Loading a `.pt2` file."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from torch.export import ExportedProgram
from torch.export.pt2_archive._package import load_pt2
from torch.utils._pytree import SERIALIZED_TYPE_TO_PYTHON_TYPE

from pyre_torch.trees import fields


def load(path: Path) -> ExportedProgram:
    """The libraries whose classes hold its results, such as transformers, need not be there."""
    import_module("torch.nn.modules.linear_cross_entropy")  # PyTorch defines these operators only on first use
    with zipfile.ZipFile(path) as archive:
        models = [json.loads(archive.read(name)) for name in archive.namelist() if name.endswith("models/model.json")]
    if not models:
        raise ValueError("it holds no model that torch.export.save has written")
    signatures = filter(None, (entry["signature"] for entry in models[0]["graph_module"]["module_call_graph"]))
    trees = [json.loads(signature[key])[1] for signature in signatures for key in ("in_spec", "out_spec")]
    unknown = {name: kind for tree in trees for name, kind in _stand_ins(tree)}
    with patch.dict(SERIALIZED_TYPE_TO_PYTHON_TYPE, unknown), path.open("rb") as file:
        return load_pt2(file).exported_programs["model"]


def _stand_ins(tree: dict[str, Any]) -> Iterator[tuple[str, type]]:
    if tree["type"] and tree["type"] not in SERIALIZED_TYPE_TO_PYTHON_TYPE:
        context = json.loads(tree["context"])
        yield tree["type"], dict if context and context == fields(context, len(tree["children_spec"])) else list
    for child in tree["children_spec"]:
        yield from _stand_ins(child)
