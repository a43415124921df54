"""The contextual model: which arm suits which visitor. docs/context-model.md has the method."""
