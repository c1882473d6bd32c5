# Source: config.json of moonshotai/Kimi-K2-Instruct on Hugging Face.
layers: 61
hidden: 7168
ffn_hidden: 18432
heads: 64
head_dim: 128
vocab: 163840
mla: {q_rank: 1536, kv_rank: 512, rope_dim: 64}
dense_layers: 1
experts: 384
top_k: 8
expert_ffn_hidden: 2048
shared_experts: 1
