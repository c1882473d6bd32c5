# Source: Xue et al. 2021 (arXiv:2010.11934), and the config of google/mt5-base.
layers: 24
encoder_layers: 12
hidden: 768
ffn_hidden: 2048
heads: 12
head_dim: 64
vocab: 250112
dropout: true
