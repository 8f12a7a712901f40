"""Checks the docs' lists of families and devices against their sources; --fix writes them."""

import json
import re
import sys
import textwrap
from pathlib import Path

# Titles, keys of a profile, and their units.
COLUMNS = [
    ("bfloat16 TFLOP/s", "flops", 1e12),
    ("fp8", "fp8_flops", 1e12),
    ("fp4", "fp4_flops", 1e12),
    ("Memory, MiB", "memory_mib", 1),
    ("Memory, GB/s", "memory_bandwidth", 1e9),
    ("NVLink, GB/s", "nvlink_bandwidth", 1e9),
    ("Network, GB/s", "network_bandwidth", 1e9),
    ("In a node", "devices_per_node", 1),
    ("NVLink domain", "nvlink_domain_size", 1),
]
SHIPPED = {
    "Megatron-LM": "core/frameworks/megatron/megatron.cc",
    "torchtitan": "core/frameworks/torchtitan/flavors.h",
    "Nanotron": "core/frameworks/nanotron/nanotron.cc",
}


def types_in(path: str, pattern: str) -> str:
    """The names in a file's array kFamilies."""
    array = Path(path).read_text().split("kFamilies[] =")[1].split("};")[0]
    return ", ".join(f"`{name}`" for name in re.findall(pattern, array))


def families() -> str:
    return textwrap.fill(types_in("core/model/families/family.cc", r'\{"(\w+)"'), 100)


def shipped() -> str:
    rows = [f"| {name} | " + types_in(path, r'"(\w+)"') + " |" for name, path in SHIPPED.items()]
    return "\n".join(["| | Ships |", "|---|---|", *rows])


def devices() -> str:
    rows = [["`--accelerator`", "Chip", *(title for title, _, _ in COLUMNS)]]
    rows.append(["---"] * len(rows[0]))
    for path in sorted(Path("data/accelerators").glob("*.json")):
        profile = json.loads(path.read_text())
        cells = [
            f"{profile[key] / unit:,.0f}" if key in profile else "" for _, key, unit in COLUMNS
        ]
        rows.append([f"`{profile['name']}`", profile["chip"], *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    stale = 0
    for name, write in {"models": families, "frameworks": shipped, "hardware": devices}.items():
        page = Path(f"docs/{name}.md")
        marker = f"<!-- {write.__name__} -->\n"
        before, rest = page.read_text().split(marker)
        text = f"{before}{marker}{write()}\n{rest[rest.index('<!-- end -->') :]}"
        if "--fix" in sys.argv:
            page.write_text(text)
        elif text != page.read_text():
            print(f"{page}: its list is stale; run ./dev lint --fix")
            stale = 1
    return stale


if __name__ == "__main__":
    sys.exit(main())
