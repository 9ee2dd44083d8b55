"""The update rules, and the weights they act on."""
