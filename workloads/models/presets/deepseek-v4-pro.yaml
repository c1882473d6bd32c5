# Source: config.json of deepseek-ai/DeepSeek-V4-Pro on Hugging Face.
layers: 61
hidden: 7168
heads: 128
head_dim: 512
vocab: 129280
sliding_window: 128
attention_sinks: true
compressed_attention:
  q_rank: 1536
  output_groups: 16
  output_rank: 1024
  ratios: [128, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
    4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128,
    4, 128, 4, 128, 4, 128, 4]
indexer: {heads: 64, head_dim: 128, top_k: 1024}
experts: 384
top_k: 6
expert_ffn_hidden: 3072
shared_experts: 1
hash_layers: 3
residual_streams: 4
mtp_layers: 1
