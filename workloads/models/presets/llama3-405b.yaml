# Source: config.json of meta-llama/Llama-3.1-405B on Hugging Face.
layers: 126
hidden: 16384
ffn_hidden: 53248
heads: 128
kv_heads: 8
vocab: 128256
