# Source: config.json of Qwen/Qwen3-235B-A22B on Hugging Face.
layers: 94
hidden: 4096
ffn_hidden: 12288
heads: 64
kv_heads: 4
head_dim: 128
vocab: 151936
qk_norm: true
experts: 128
top_k: 8
expert_ffn_hidden: 1536
