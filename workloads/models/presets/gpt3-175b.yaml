# Source: Brown et al. 2020 (arXiv:2005.14165), table 2.1, with full attention in every layer as Megatron-LM trains it.
layers: 96
hidden: 12288
ffn_hidden: 49152
heads: 96
vocab: 50257
positions: 2048
gated_mlp: false
tied_embeddings: true
norm: layer
bias: true
dropout: true
