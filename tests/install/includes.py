"""Which file of a source tree includes which."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A vendor's headers, by a pattern for the words that mark a path as that vendor's.
VENDOR_HEADERS = {
    "cuda|thrust": re.compile(r"cuda[^/]*\.h$|(cuda|cub|thrust)/|nvml\.h$"),
    "opencl": re.compile(r"(CL|OpenCL)/"),
    "hip": re.compile(r"hip/"),
    "kokkos": re.compile(r"(impl/)?Kokkos_"),
}


def sources(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.rglob("*") if path.suffix in {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"}
    )


def includes(root: Path, file: Path) -> list[Path | str]:
    """The project's own headers as paths, and the others as they are spelled."""
    found: list[Path | str] = []
    for name in re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', file.read_text(), re.MULTILINE):
        candidates = (folder / name for folder in (file.parent, root / "src", root / "include"))
        # <cuda.h> in a header that is itself called cuda.h means the vendor's.
        found.append(next((path.resolve() for path in candidates if path.is_file() and path != file), name))
    return found


def reach(root: Path, file: Path) -> set[Path | str]:
    """All that a file includes, directly or through the project's own headers."""
    seen: set[Path | str] = set()
    unread = [file]
    while unread:
        fresh = set(includes(root, unread.pop())) - seen
        seen |= fresh
        unread += [header for header in fresh if isinstance(header, Path)]
    return seen


def vendor_headers(root: Path, file: Path) -> dict[str, str]:
    """For each vendor whose headers the file reaches, one of them."""
    outside = sorted(header for header in reach(root, file) if isinstance(header, str))
    return {
        vendor: name for vendor, pattern in VENDOR_HEADERS.items() for name in outside if pattern.match(name)
    }
