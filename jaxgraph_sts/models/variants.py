"""The table from a variant's name to its `Variant`, which other packages can add to."""

from functools import cache
from importlib.metadata import entry_points

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.models import align, hgat, siamese
from jaxgraph_sts.models.modules import TwoStage
from jaxgraph_sts.models.two_stage import NAME, TwoStageConfig
from jaxgraph_sts.models.variant import Variant

Model = hgat.Hgat | align.Align | siamese.Siamese | TwoStage
ModelConfig = hgat.HgatConfig | align.AlignConfig | siamese.SiameseConfig
VARIANTS = hgat.VARIANTS | align.VARIANTS | siamese.VARIANTS
TWO_STAGE = Variant(TwoStage, TwoStageConfig)
"""The bundled matchers' network, which `--variant` cannot name, since it has a recipe of its own."""
ENTRY_POINTS = "jaxgraph_sts.variants"


def register_variant(name: str, variant: Variant) -> None:
    """Adds a variant, which can then be trained, tuned and opened in this process.

    Args:
        name: What `--variant` and saved models call it.
        variant: Its declaration.

    Raises:
        ValueError: If another variant has that name.
    """
    if name == NAME or VARIANTS.setdefault(name, variant) is not variant:
        raise InputError(f"there is a variant {name!r} already")


@cache
def all_variants() -> dict[str, Variant]:
    """`VARIANTS`, with those that installed packages declare as entry points."""
    for point in entry_points(group=ENTRY_POINTS):
        if point.name not in VARIANTS:
            register_variant(point.name, point.load())
    return VARIANTS


def variant_named(name: str) -> Variant:
    """The variant of that name. An unknown one is an error that says how to make it known."""
    if name not in VARIANTS and name not in all_variants():
        raise InputError(
            f"the variant {name!r} is unknown: install the package that has it, or call register_variant first. "
            f"The known ones are {', '.join(VARIANTS)}"
        )
    return VARIANTS[name]
