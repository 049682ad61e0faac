from alphadiana.harness.base import Agent
from alphadiana.registry import Registry

HARNESSES = ("opencode", "openclaw", "zeroclaw")  # those that `alphadiana install` sets up
AgentRegistry: Registry[Agent] = Registry(
    "agent",
    {
        "direct_llm": "alphadiana.harness.direct_llm:DirectLLM",
        "command": "alphadiana.harness.programs.command:Command",
        "opencode": "alphadiana.harness.programs.opencode:OpenCode",
        "openclaw": "alphadiana.harness.programs.openclaw:OpenClaw",
        "zeroclaw": "alphadiana.harness.programs.zeroclaw:ZeroClaw",
        "oracle": "alphadiana.harness.oracle:Oracle",
        "noop": "alphadiana.harness.noop:Noop",
    },
)
