# Servers that are already running share the load. Each attempt goes to the least busy one, and
# moves if that one goes down. The key comes from OPENAI_API_KEY, unless OPENAI_BASE_URL is set.
run_id: aime-qwen-endpoints
agent:
  name: direct_llm
  config:
    model: Qwen/Qwen3.5-27B
    api_base:
      - http://node1.example:8000/v1
      - http://node2.example:8000/v1
      - http://node3.example:8000/v1
benchmark: {name: aime, config: {year: 2026}}
num_samples: 32
task_retries: 1
max_concurrent: 96  # over all three
