# Source: config.json of deepseek-ai/DeepSeek-V3.2 on Hugging Face.
layers: 61
hidden: 7168
ffn_hidden: 18432
heads: 128
head_dim: 128
vocab: 129280
mla: {q_rank: 1536, kv_rank: 512, rope_dim: 64}
dense_layers: 3
experts: 256
top_k: 8
expert_ffn_hidden: 2048
shared_experts: 1
expert_groups: 8
top_groups: 4
mtp_layers: 1
indexer: {heads: 64, head_dim: 128, top_k: 2048}
