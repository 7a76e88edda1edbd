"""piply: a Kubernetes-style reconciler for data pipelines."""

__version__ = "1.0.0"
