"""What both adapters ask of the server."""

from typing import Any, Literal

from meshplan.client import Client
from meshplan.v1.api import Layout


def translate(client: Client, layout: Layout, notation: Literal["spec", "placements"]) -> str:
    """Raises ValueError with the layout's faults, or with why the notation cannot express it."""
    answer = client.validate_layout(layout=layout)
    if not answer["valid"]:
        raise ValueError("; ".join(f"{v['field']}: {v['message']}" for v in answer["violations"]))
    if "mesh" in answer:
        raise ValueError(f"the spec needs another mesh; give the layout on {answer['mesh']}")
    translations: Any = answer["translations"]
    if notation not in translations:
        raise ValueError(translations[f"no_{notation}"])
    return str(translations[notation])
