"""Model cases that use PyTorch's own features. Importing them does not import PyTorch."""
