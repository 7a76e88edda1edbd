"""Everything that can be wrong with manifests that are each well formed.

`tasks` checks a pipeline's graph, `values` its names, and `starts` whatever starts it. They yield
findings about a definition, and `blame` takes each back to the resource where it was written.
"""

from piply.plan.checks.paths import scripts
from piply.plan.checks.review import check, queries

__all__ = ["check", "queries", "scripts"]
