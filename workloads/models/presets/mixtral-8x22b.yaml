# Source: config.json of mistralai/Mixtral-8x22B-v0.1 on Hugging Face.
layers: 56
hidden: 6144
ffn_hidden: 16384
heads: 48
kv_heads: 8
vocab: 32000
experts: 8
top_k: 2
