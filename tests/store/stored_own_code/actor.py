from alphadiana.harness.base import Agent, AgentResponse


class Actor(Agent):
    metered = True

    def solve(self, task, sandbox=None):
        return AgentResponse(raw_output="3")
