"""What servers call the end of a reply. A word that is not here fails the call, since it may mean
that the provider, and not the model, ended the reply."""

_WORDS = {
    "stop": """stop eos eos_token end end_turn end_of_turn stop_sequence stop_token stop_word
        complete completed finished normal""",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": """length model_length max_length max_tokens max_new_tokens max_output_tokens
        max_completion_tokens token_limit limit model_context_window_exceeded repetition""",
    "content_filter": """content_filter content_filtered safety image_safety recitation blocklist
        prohibited_content spii refusal guardrail_intervened sensitive error_toxic""",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}


def meaning_of(word: str) -> str | None:
    """`stop`, `tool_calls`, `length` or `content_filter`. Gemini adds a detail after a colon."""
    return _MEANINGS.get(word.partition(":")[0].strip().lower())
