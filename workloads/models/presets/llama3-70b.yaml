# Source: config.json of meta-llama/Llama-3.1-70B on Hugging Face.
layers: 80
hidden: 8192
ffn_hidden: 28672
heads: 64
kv_heads: 8
vocab: 128256
