"""The `analysis:` block: labelling of trajectories by a judge model."""

from typing import Any, ClassVar

from pydantic import Field, PositiveInt, field_validator

from alphadiana.endpoint.judge import BaseJudgeConfig
from alphadiana.settings import Settings


class JudgeConfig(BaseJudgeConfig):
    """The settings of the judge that labels trajectories."""

    # The agent's OPENAI_* are not read: its key must not travel to the judge's address.
    fallback_variables: ClassVar = {
        "model": "ANALYSIS_MODEL",
        "api_base": "ANALYSIS_BASE_URL",
        "api_key": "ANALYSIS_API_KEY",
    }
    refused: ClassVar = {"system_prompt": "the judge's instructions are fixed"}

    model: str = Field("", validate_default=True, description="Default: `ANALYSIS_MODEL`.")
    api_base: str | list[str] = Field(
        "", validate_default=True, description="Default: `ANALYSIS_BASE_URL`."
    )
    api_key: str = Field(
        "",
        validate_default=True,
        repr=False,
        description="Default: `ANALYSIS_API_KEY`, [if for this address](experiments.md#keys).",
    )
    max_tokens: PositiveInt | None = Field(8192, description="Output limit of a call.")


class AnalysisConfig(Settings):
    """Which labels to ask for, and for how many samples."""

    judge: JudgeConfig | None = Field(
        None,
        description="The model that labels trajectories, with the settings of any model. "
        "`true` takes it from the `ANALYSIS_*` variables. Default: no labels.",
    )
    actions: bool = Field(True, description="Label what each part of a trajectory does.")
    failures: bool = Field(True, description="Label why each incorrect sample went wrong.")
    max_samples: PositiveInt = Field(
        500, le=100_000, description="Label at most this many samples, chosen at random."
    )
    max_characters: int = Field(
        48_000, ge=4000, description="Of one trajectory. The judge sees a longer one with gaps."
    )
    max_concurrent: PositiveInt = Field(8, le=1024, description="Judge calls in flight.")

    @field_validator("judge", mode="before")
    @classmethod
    def _allow_switch(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value
