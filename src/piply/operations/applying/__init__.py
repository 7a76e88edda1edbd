"""How manifests become the recorded state.

`snapshot` reads them, `ownership` says which recorded resources are theirs, and `proposal` makes the
desired state of the two. `transition` compares and checks any desired state, and `landing` writes it.
"""
