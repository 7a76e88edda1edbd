"""One module a tool. Each has a `label`, and those methods that its rows need, under the same names."""
