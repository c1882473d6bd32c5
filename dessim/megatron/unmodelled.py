"""Flags that change a step's time or memory, and for which a scenario has no key."""

from dessim.megatron.arguments import Arguments

_FLAGS = {
    "other architectures; plain transformer layers stand in": """
        hybrid-override-pattern hybrid-layer-pattern linear-attention-freq heterogeneous-layers-config-path spec
        window-attn-skip-freq attention-output-gate moe-latent-size vision-model-type mtp-use-repeated-layer
        """,
    "settings in another file": "yaml-cfg te-precision-config-file tp-comm-overlap-cfg use-checkpoint-args",
    "batches that vary": """
        rampup-batch-size step-batch-size-schedule reset-attention-mask sft hybrid-context-parallel
        """,
    "number formats": """
        fp8-param-gather fp4-param-gather first-last-layers-bf16 fp8-dot-product-attention fp32-residual-connection
        fp8-multi-head-attention no-fp8-wgrad moe-router-dtype
        """,
    "choice of kernels": """
        no-masked-softmax-fusion no-bias-gelu-fusion no-bias-swiglu-fusion no-bias-dropout-fusion no-rope-fusion
        no-gradient-accumulation-fusion no-persist-layer-norm cross-entropy-loss-fusion moe-permute-fusion
        moe-router-fusion deterministic-mode optimizer-cuda-graph moe-pad-expert-input-to-capacity
        """,
    "tuning of communication": """
        ddp-bucket-size ddp-num-buckets overlap-param-gather-with-optimizer-step use-nccl-ub use-sharp
        fsdp-double-buffer nccl-communicator-config-path moe-shared-expert-overlap hierarchical-context-parallel-sizes
        """,
    "changes to the schedule": """
        delay-wgrad-compute defer-embedding-wgrad-compute microbatch-group-size-per-virtual-pipeline-stage
        overlap-p2p-communication-warmup-flush num-microbatches-with-partial-activation-checkpoints
        """,
    "where activations are kept; see training.offload": """
        fine-grained-activation-offloading cpu-offloading-num-layers distribute-saved-activations moe-paged-stash
        """,
    "frozen weights": "freeze-LM freeze-ViT freeze-all-layers",
    "work on the host": "empty-unused-memory-level manual-gc log-params-norm log-num-zeros-in-grad profile",
}


def unmodelled_flags(args: Arguments) -> list[str]:
    notes = []
    for reason, flags in _FLAGS.items():
        # A log prints every argument, with 0 for some that are off.
        if given := [f"--{flag}" for flag in flags.split() if args.values.get(flag, ["0"]) != ["0"]]:
            notes.append(f"{', '.join(given)} ({reason})")
    return notes
