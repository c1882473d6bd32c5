# Source: config.json of deepseek-ai/DeepSeek-V2 on Hugging Face.
layers: 60
hidden: 5120
ffn_hidden: 12288
heads: 128
head_dim: 128
vocab: 102400
mla: {q_rank: 1536, kv_rank: 512, rope_dim: 64}
dense_layers: 1
experts: 160
top_k: 6
expert_ffn_hidden: 1536
shared_experts: 2
expert_groups: 8
top_groups: 3
