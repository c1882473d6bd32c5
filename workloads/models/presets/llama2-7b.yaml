# Source: config.json of meta-llama/Llama-2-7b-hf on Hugging Face.
layers: 32
hidden: 4096
ffn_hidden: 11008
heads: 32
vocab: 32000
