# Source: Xue et al. 2021 (arXiv:2010.11934), and the config of google/mt5-xxl.
layers: 48
encoder_layers: 24
hidden: 4096
ffn_hidden: 10240
heads: 64
head_dim: 64
vocab: 250112
dropout: true
