"""The catalog: regression cases from public bug reports, each beside the fault that it catches."""
