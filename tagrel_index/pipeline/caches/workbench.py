"""What one process keeps between jobs. All of it can be thrown away and comes back from the database."""

from sqlalchemy import Engine

from tagrel_index.errors import SetupError
from tagrel_index.features.sets import FeatureSet, feature_set
from tagrel_index.pipeline.caches.collections import Collections
from tagrel_index.pipeline.caches.entries import Entries
from tagrel_index.pipeline.caches.ranges import Ranges
from tagrel_index.pipeline.caches.samples import Samples, tidy_index_files
from tagrel_index.pipeline.caches.scorers import Scorers
from tagrel_index.pipeline.caches.spoken import SpokenImages
from tagrel_index.settings import Settings
from tagrel_index.store.inputs.feature_sets import StoredSet


class Workbench:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.settings = settings
        self.engine = engine
        self.scorers = Scorers(engine, budget=settings.model_memory_mb << 20)
        self.ranges = Ranges(settings)
        self.entries = Entries(self.scorers)
        self.spoken = SpokenImages()
        self.samples = Samples(settings.home)
        self.collections = Collections(self.samples)
        self._features: dict[str, FeatureSet] = {}

    def tidy_files(self) -> None:
        """Take deleted images out of this home's files."""
        tidy_index_files(self.engine, self.settings.home)
        self.ranges.tidy(self.engine)

    def features(self, stored: StoredSet) -> FeatureSet | None:
        """The extractors of a stored set, or None for the user's own vectors."""
        if stored.from_user:
            return None
        if stored.token not in self._features:
            features = feature_set(stored.name, self.settings.model_folder, self.settings.cache)
            if features.identity != stored.identity:
                raise SetupError(
                    f"the stored {stored.name} vectors came from another model than this machine has "
                    f"({stored.identity}, not {features.identity}). Run `tagrel wait` to rebuild them beside the old."
                )
            # At most the active set and the one being built are in use.
            self._features = dict([*list(self._features.items())[-1:], (stored.token, features)])
        return self._features[stored.token]
