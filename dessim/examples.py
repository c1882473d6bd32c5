"""The example scenarios that ship with the package: every YAML file in `dessim.scenarios`."""

from importlib.resources import files

DEFAULT = "llama3-70b"
_PACKAGE = "dessim.scenarios"
_SUFFIX = ".yaml"


def example_names() -> list[str]:
    return sorted(file.name.removesuffix(_SUFFIX) for file in files(_PACKAGE).iterdir() if file.name.endswith(_SUFFIX))


def example_text(name: str) -> str:
    return files(_PACKAGE).joinpath(name + _SUFFIX).read_text(encoding="utf-8")


def example_title(name: str) -> str:
    """The comment on the example's first line."""
    return example_text(name).partition("\n")[0].removeprefix("#").strip()
