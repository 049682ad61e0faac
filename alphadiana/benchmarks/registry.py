"""The built-in benchmarks by name."""

from alphadiana.benchmarks.base import Benchmark
from alphadiana.registry import Registry

BenchmarkRegistry: Registry[Benchmark] = Registry(
    "benchmark",
    {
        "aime": "alphadiana.benchmarks.published:Aime",
        "custom": "alphadiana.benchmarks.custom:Custom",
        "gpqa_diamond": "alphadiana.benchmarks.published:GpqaDiamond",
        "gsm8k": "alphadiana.benchmarks.published:GSM8K",
        "harbor": "alphadiana.benchmarks.harbor:Harbor",
        "hle": "alphadiana.benchmarks.published:Hle",
        "huggingface": "alphadiana.benchmarks.dataset:Dataset",
        "imo_answerbench": "alphadiana.benchmarks.published:ImoAnswerBench",
        "math500": "alphadiana.benchmarks.published:Math500",
        "mmmu_pro": "alphadiana.benchmarks.published:MmmuPro",
        "swe_bench": "alphadiana.benchmarks.swe_bench:SweBench",
        "swe_bench_mini": "alphadiana.benchmarks.swe_bench:SweBenchMini",
        "terminal_bench2": "alphadiana.benchmarks.harbor:TerminalBench2",
    },
)
