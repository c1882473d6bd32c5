# Written by `python -m calibration`.
# Fitted to the published training steps that `dessim validate` lists with their sources.
a100-sxm-40gb:
  sustained_attention: 0.8994
  sustained_gemm: 0.968
a100-sxm-80gb:
  sustained_attention: 0.8994
  sustained_gemm: 0.968
b200:
  flash2_speed: 0.35
  sustained_attention: 0.6767
  sustained_gemm: 0.6933
  sustained_narrow_gemm: 0.8404
gb200:
  sustained_attention: 0.8483
  sustained_gemm: 0.8853
  sustained_narrow_gemm: 0.8262
h100-sxm:
  flash2_speed: 0.4853
  sustained_attention: 0.9123
  sustained_gemm: 0.7976
  sustained_narrow_gemm: 0.8215
h800:
  flash2_speed: 0.4853
  sustained_attention: 0.9123
  sustained_gemm: 0.7976
  sustained_narrow_gemm: 0.8215
