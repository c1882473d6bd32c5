import shutil
import subprocess

import pytest
import yaml

import dessim
from dessim.cli import run
from dessim.megatron.shell import Shell
from dessim.megatron.variables import without_unset

SMALL = "--num-layers 8 --hidden-size 512 --num-attention-heads 8 --seq-length 256 --micro-batch-size 1 --bf16"
PIPELINE = "--pipeline-model-parallel-size 4 --global-batch-size 16"
EXPERTS = "--num-experts 8 --expert-model-parallel-size 2"
SCRIPT = f"""#!/bin/bash
#SBATCH --nodes=2
#SBATCH --gres=gpu:h100:4
ARGS=(
    {SMALL}  # the model's shape
    --tensor-model-parallel-size ${{TP:-2}}
)
if [ -z "$PLAIN" ]; then
    ARGS+=(--swiglu)
fi
srun bash -c "python pretrain_gpt.py ${{ARGS[*]}} \\
    --global-batch-size $((SLURM_NNODES * 8))"
"""
DUMP = {
    "add_bias_linear": False,
    "accumulate_allreduce_grads_in_fp32": False,
    "bf16": True,
    "cpu_offloading_num_layers": 0,
    "cp_comm_type": ["p2p"],
    "encoder_num_layers": 8,
    "fp8": "hybrid",
    "global_batch_size": 16,
    "hidden_size": 512,
    "micro_batch_size": 1,
    "num_attention_heads": 8,
    "num_experts": None,
    "num_layers": 8,
    "num_query_groups": 1,
    "group_query_attention": False,
    "pipeline_model_parallel_size": 2,
    "seq_length": 256,
    "swiglu": True,
    "virtual_pipeline_model_parallel_size": 2,
    "world_size": 16,
}


def log(prefix=""):
    entries = [f"  {name} {'.' * (48 - len(name))} {value}" for name, value in DUMP.items()]
    lines = ["starting (rank 0)", f"{'-' * 24} arguments {'-' * 24}", *entries, f"{'-' * 20} end of arguments ---"]
    return "".join(f"{prefix}{line}\n" for line in lines)


@pytest.fixture
def attempt(tmp_path, capsys):
    def attempt(text, *options):
        (tmp_path / "job.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run(["import", "megatron", str(tmp_path / "job.txt"), *options]), *capsys.readouterr()

    return attempt


@pytest.fixture
def imported(attempt):
    def imported(text, *options):
        status, out, err = attempt(text, *options)
        assert status == 0, err
        return yaml.safe_load(out)

    return imported


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is the reference")
@pytest.mark.parametrize(
    "script",
    [
        "A=3; B=${A:-4}; C=${NONE:-${A}x}; : ${D:=7}; show $B \"$C\" $D ${A:+set} '$A' a#b  # comment",
        'X=(a "b" # it\'s a comment\n c); X+=(d); S=p; S+=" q"; show "${X[@]}" ${#X[@]} ${X[1]} \\\n $S',
        "N=7; show $((N / 2)) $((-N / 2)) $(( ($N + 1) * 2 ** 3 % 5 )) $(expr $N + 1)",
        "N=2; if [ $N -gt 2 ]; then R=a; elif [[ $N == 2 && -z $NONE ]]; then R=b; else R=c; fi; show $R",
        "M=70b; case $M in\n 7b|8b) R=a;;\n 7*) R=b;;\n *) R=c\n esac; show $R",
        '[ 1 = 2 ] && R=a || R=b; (( 3 > 2 )) && export Q="$R"; show $R $Q 2>&1',
        'add() { A="$A $1"; }\nfunction twice { add $1; add $2; }\nE=(); twice x y; show $A "${E[@]}"',
    ],
)
def test_the_reader_agrees_with_bash(script):
    printed = subprocess.check_output(["bash", "-c", f'show() {{ echo "$@"; }}\n{script}'], text=True, env={})
    shell = Shell(script, {})
    shell.read()
    assert [without_unset(" ".join(words)).split()[1:] for words in shell.commands] == [printed.split()]


def test_nothing_is_run(imported, tmp_path):
    ran = tmp_path / "ran"
    imported(f"touch {ran}\nA=$(touch {ran})`touch {ran}`\npython train.py {SMALL}")
    assert not ran.exists()


def test_absent_flags_give_gpt2(imported):
    shape = "--num-layers 12 --hidden-size 768 --num-attention-heads 12 --max-position-embeddings 1024"
    scenario = imported(f"python train.py {SMALL} {shape} --tokenizer-type GPT2BPETokenizer")
    padding = (50_304 - 50_257) * 768
    assert dessim.simulate(dessim.load(scenario)).parameters == 124_439_808 + padding
    assert scenario["parallel"]["zero"] == 0
    assert not any(scenario["training"]["overlap"].values())


def test_a_slurm_script(imported):
    scenario = imported(SCRIPT)
    assert scenario["cluster"] == {"gpu": "h100-sxm", "nodes": 2, "gpus_per_node": 4}
    assert (scenario["parallel"]["tp"], scenario["training"]["global_batch"]) == (2, 16)
    assert scenario["model"]["ffn_hidden"] == 1344
    assert imported(SCRIPT.replace("\n", "\r\n").encode("utf-16")) == scenario


def test_options_supply_what_the_script_cannot(imported):
    scenario = imported(SCRIPT, "--env", "TP=4", "--env", "PLAIN=1", "--gpu", "b200", "--nodes", "4")
    assert scenario["cluster"] == {"gpu": "b200", "nodes": 4, "gpus_per_node": 4}
    assert scenario["parallel"]["tp"] == 4 and not scenario["model"]["gated_mlp"]


@pytest.mark.parametrize(
    "flags, key, expected",
    [
        (f"{PIPELINE} --num-layers-per-virtual-pipeline-stage 1", "parallel.vpp", 2),
        (f"{PIPELINE} --decoder-last-pipeline-num-layers 5", "parallel.stage_layers", [1, 1, 1, 5]),
        (f"{PIPELINE} --num-layers 7 --account-for-loss-in-pipeline-split", "parallel.stage_layers", [2, 2, 2, 1]),
        (f"{PIPELINE} --pipeline-model-parallel-layout 'Et|(t*3|)*2,tL'", "parallel.stage_layers", [1, 3, 3, 1]),
        (f"{EXPERTS} --tensor-model-parallel-size 2", "parallel.etp", 2),
        (f"{EXPERTS} --moe-layer-freq '([0]*3+[1]*5)'", "model.dense_layers", 3),
        (f"{EXPERTS} --moe-token-dispatcher-type flex", "moe.dispatcher", "deepep"),
        (f"{EXPERTS} --cuda-graph-impl transformer_engine", "training.cuda_graphs", "partial"),
        ("--use-megatron-fsdp --data-parallel-sharding-strategy=optim_grads", "parallel.zero", 2),
        ("--use-distributed-optimizer --num-distributed-optimizer-instances 2", "parallel.shard_group", 4),
        ("--context-parallel-size 2 --cp-comm-type a2a", "parallel.cp_kind", "ulysses"),
        ("--fp8-format e4m3", "training.precision", {"base": "fp8", "gradients": "fp32"}),
        ("${UNSET}--swiglu", "model.gated_mlp", True),
        ("--recompute-activations", "training.recompute", ["attention_core"]),
        ("--tokenizer-model meta-llama/Llama-3.1-8B --tensor-model-parallel-size 4", "model.vocab", 128_512),
        ("--multi-latent-attention", "model.mla", {"q_rank": 0, "kv_rank": 32, "rope_dim": 64, "value_dim": 128}),
        ("--tensor-model-parallel-size 8 --pipeline-model-parallel-size 4", "cluster.nodes", 4),
    ],
)
def test_flags(imported, flags, key, expected):
    section, name = key.split(".")
    assert imported(f"python train.py {SMALL} {flags}")[section][name] == expected


@pytest.mark.parametrize("prefix", ["", " 0: ", "[default0]:", "2025-01-01 10:00:00 "])
def test_a_log_agrees_with_its_command(imported, prefix):
    flags = "--disable-bias-linear --grad-reduce-in-bf16 --fp8-format hybrid --global-batch-size 16 --swiglu"
    stages = "--pipeline-model-parallel-size 2 --num-virtual-stages-per-pipeline-rank 2"
    assert imported(log(prefix)) == imported(f"torchrun --nnodes 2 train.py {SMALL} {flags} {stages}")


def test_guesses_and_gaps_are_reported_in_both_places(attempt):
    script = f"X=--swiglu\nif [ -f x ]; then A=1; fi\npython train.py {SMALL} --delay-wgrad-compute --lr 1"
    _, out, err = attempt(script)
    for note in ("not modelled: --delay-wgrad-compute", "condition on line 2", "GPT-2's vocabulary", "flags in $X"):
        assert note in out and note in err
    assert "--lr" not in err


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "is empty"),
        (b"\x1f\x8b\x08\0\0\0\0\0\x81", "not a text file"),
        ('{"hidden_size": 4096}', "neither a command"),
        (SCRIPT[: SCRIPT.index("--tensor")], "cut short"),
        (SCRIPT[:-5], "never closed"),
        (f"python train.py {SMALL} \\\n", "cut short"),
        (log()[:900], "end of arguments"),
        (f"python train.py {SMALL} --num-layers $DEPTH", "$DEPTH"),
        (f"python train.py {SMALL} --num-layers many", "whole number"),
        (f"python train.py {SMALL} --pipeline-model-parallel-size 3", "do not divide"),
        (f"python train.py {SMALL} --global-batch-size 3", "global_batch"),
        ("A=xx\n" + "A=$A$A\n" * 60, "limit"),
        ("f() { f; }\nf", "too deeply"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_named(attempt, text, cause):
    status, out, err = attempt(text)
    assert (status, out) == (2, "")
    assert "job.txt" in err and cause in err
