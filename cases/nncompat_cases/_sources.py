"""The reports that the cases come from."""

CLONE_THEN_FLATTEN = "https://github.com/Element-Research/rnn/issues/357"
NESTED_REGISTRATION = "https://github.com/dotnet/TorchSharp/issues/1272"
MODULE_2012 = "https://github.com/torch/nn/blob/4df3893/Module.lua"
AWD_LSTM = "https://github.com/salesforce/awd-lstm-lm/commit/441e122"
OPENCL_PORT = "https://github.com/hughperkins/distro-cl/issues/8"
MASK_ZERO = "https://github.com/Element-Research/rnn/blob/ba937a08f26e116db98b5cd6a690f49ea8f8316e/MaskZero.lua"
