from alphadiana.harness.programs.command import Command


class MarkingCommand(Command):
    """Knows how its program words a tool's failure, as the built-in harnesses do."""

    tool_error = "^Error"
