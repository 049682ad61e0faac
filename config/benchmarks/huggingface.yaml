# Run any Hugging Face dataset by naming its id and columns. This example is MMLU-Pro.
# Choose the model by setting OPENAI_BASE_URL, OPENAI_MODEL_NAME and OPENAI_API_KEY.
agent: {name: direct_llm}
benchmark:
  name: huggingface
  config:
    dataset: TIGER-Lab/MMLU-Pro
    split: test
    id_field: question_id
    options_field: options
    answer_form: letter
    allow_repeated_options: true
    max_tasks: 200
max_concurrent: 32
