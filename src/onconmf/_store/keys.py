"""The names under which results live in an AnnData."""

FORMAT = 3
CLASSES_KEY = "nmf"
"""The default key of classes."""
PROGRAMS_KEY = "programs"
"""The default key of gene programs."""
SCORES_KEY = "scores"
"""The default key of the scores of programs."""
PREPARATION = "nmf_preparation"
"""In `uns`: the steps of `pp` that changed the values, which a projection replays."""


class Keys:
    """The names of the slots of one `key_added`. The strings are part of the stored format."""

    def __init__(self, key: str = CLASSES_KEY) -> None:
        if not isinstance(key, str) or not key or "/" in key:
            raise ValueError(f"A result's key must be text without a slash, such as 'nmf', not {key!r}.")
        self.classes = key
        self.loadings = key
        self.record = key
        self.usage = f"X_{key}"
        self.confidence = f"{key}_confidence"
        self.silhouette = f"{key}_silhouette"
        self.core = f"{key}_core"
        self.nearest = f"{key}_nearest"
        self.distance = f"{key}_distance"
        self.background = f"{key}_background"
        self.runs = f"{key}_runs"
        self.fitted = f"{key}_fitted"
        self.design = f"{key}_design"
        self.consensus = f"{key}_consensus"
        self.used = f"{key}_used"
        self.index = f"{key}_index"
        self.level = f"{key}_level"
        self.weight = f"{key}_weight"
        self.offset = f"{key}_offset"
        self.negative_loadings = f"{key}_negative"
        self.expression = f"{key}_expression"
        self.rank = f"{key}_rank"
        self.colors = f"{key}_colors"
        self.markers = f"{key}_markers"
        self.associations = f"{key}_associations"
        self.survival = f"{key}_survival"
        self.enrichment = f"{key}_enrichment"

    def get_program_column(self, index: int) -> str:
        """Return the name of the column of `obs` that holds one program's usage."""
        return f"{self.record}_{index}"

    def list_slots(self, program_count: int = 0) -> dict[str, tuple[str, ...]]:
        """Return the names of all slots of a result and its findings, by attribute. A survey is not included."""
        return {
            "obs": (
                self.classes,
                self.confidence,
                self.silhouette,
                self.core,
                self.nearest,
                self.distance,
                self.background,
                *map(self.get_program_column, range(program_count)),
            ),
            "obsm": (self.usage, self.runs, self.fitted, self.design),
            "obsp": (self.consensus,),
            "var": (self.used, self.index, self.level, self.weight),
            "varm": (self.loadings, self.negative_loadings, self.offset, self.expression),
            "uns": (
                self.record,
                self.colors,
                self.markers,
                self.associations,
                self.survival,
                self.enrichment,
            ),
        }
