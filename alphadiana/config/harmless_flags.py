"""The flags and variables of vLLM, SGLang and llama.cpp that leave a model's answers alone, apart
from rounding. They may have to change after a crash, or on other hardware.

llama.cpp's `--parallel` is not among them, since its slots divide the context. Nor are the folders
of downloads, which may hold other weights.
"""

import re

_NUMBER, _WORD, _NOTHING = r"-?[\d.,]+[kKmMgG]?|auto|all", r"[\w.,:/@~+={}\[\]-]+", ""

_FLAGS = [
    # the address and the key
    (_WORD, "--host --port --api-key --admin-api-key --api-key-file --hf-token --nccl-port"),
    # parallelism and placement
    (_NUMBER, "--tensor-parallel-size --tp-size --tp -tp --pipeline-parallel-size --pp-size -pp"),
    (_NUMBER, "--data-parallel-size --dp-size --dp -dp --api-server-count --tokenizer-worker-num"),
    (_NUMBER, "--threads -t --threads-batch -tb --threads-http --base-gpu-id --main-gpu -mg"),
    (_NUMBER, "--gpu-layers --n-gpu-layers -ngl --tensor-split -ts"),
    (_WORD, "--distributed-executor-backend --split-mode -sm --numa"),
    # memory, batching and caches
    (_NUMBER, "--gpu-memory-utilization --mem-fraction-static --swap-space --cpu-offload-gb"),
    (_NUMBER, "--max-num-seqs --max-num-batched-tokens --max-running-requests --cache-ram"),
    (_NUMBER, "--chunked-prefill-size --batch-size -b --ubatch-size -ub --cuda-graph-max-bs"),
    (_NOTHING, "--enforce-eager --disable-cuda-graph --disable-custom-all-reduce"),
    (_NOTHING, "--enable-prefix-caching --no-enable-prefix-caching --disable-radix-cache"),
    (_NOTHING, "--enable-chunked-prefill --mlock --no-mmap --enable-p2p-check"),
    # starting and watching
    (_NUMBER, "--watchdog-timeout --dist-timeout --shutdown-timeout"),
    (_NOTHING, "--skip-server-warmup --no-warmup --offline --no-webui --no-ui"),
    # logs and reports
    (_WORD, "--log-level --log-level-http --uvicorn-log-level --log-file --log-requests-level"),
    (_NUMBER, "--verbosity --log-verbosity -lv --decode-log-interval --max-log-len"),
    (_NOTHING, "--verbose --log-verbose --log-disable --log-prefix --log-timestamps"),
    (_NOTHING, "--enable-log-requests --no-enable-log-requests"),
    (_NOTHING, "--disable-log-requests --log-requests"),
    (_NOTHING, "--disable-log-stats --disable-uvicorn-access-log --enable-metrics --metrics"),
    (_NOTHING, "--enable-prompt-tokens-details --enable-cache-report"),
]
# Each flag, with a pattern for its value if it takes one.
FLAGS = {flag: value for value, flags in _FLAGS for flag in flags.split()}

VARIABLES = re.compile(
    r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|PYTORCH_(CUDA_)?ALLOC_CONF|NCCL_\w+"
    r"|(OMP|MKL)_NUM_THREADS|TOKENIZERS_PARALLELISM|TMPDIR|PYTHONUNBUFFERED|(?i:(https?|no)_proxy)"
    r"|HF_TOKEN|(HF_HUB|TRANSFORMERS)_OFFLINE|(TRITON|TORCHINDUCTOR)_CACHE_DIR"
    r"|VLLM_(API_KEY|PORT|HOST_IP|LOGGING_\w+|NO_USAGE_STATS|WORKER_MULTIPROC_METHOD|CACHE_ROOT)"
    r"|LLAMA_(API_KEY|ARG_(HOST|PORT|THREADS|N_GPU_LAYERS|BATCH|UBATCH|LOG_\w+))"
)
