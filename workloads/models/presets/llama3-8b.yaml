# Source: config.json of meta-llama/Llama-3.1-8B on Hugging Face.
layers: 32
hidden: 4096
ffn_hidden: 14336
heads: 32
kv_heads: 8
vocab: 128256
