"""Files written by Torch7's `torch.save`: `reader` parses them, `layers` builds the modules."""
