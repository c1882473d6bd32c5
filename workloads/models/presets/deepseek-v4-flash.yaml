# Source: config.json of deepseek-ai/DeepSeek-V4-Flash on Hugging Face.
layers: 43
hidden: 4096
heads: 64
head_dim: 512
vocab: 129280
sliding_window: 128
attention_sinks: true
compressed_attention:
  q_rank: 1024
  output_groups: 8
  output_rank: 1024
  ratios: [0, 0, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4,
    128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4]
indexer: {heads: 64, head_dim: 128, top_k: 512}
experts: 256
top_k: 6
expert_ffn_hidden: 2048
shared_experts: 1
hash_layers: 3
residual_streams: 4
mtp_layers: 1
