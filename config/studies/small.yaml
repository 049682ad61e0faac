# Do worked examples help a small model, and at what cost? This takes a few minutes on two cores.
run_id: small-study

agent:
  name: direct_llm
  config:
    temperature: 0.3
    seed: 0
    max_tokens: 80

serve: {}

benchmark:
  name: custom
  config:
    path: ../word_problems.jsonl

num_samples: 2

matrix:
  models:
    135M: HuggingFaceTB/SmolLM2-135M-Instruct
    360M: HuggingFaceTB/SmolLM2-360M-Instruct
  conditions:
    no examples: {}
    terse examples:
      agent.config.few_shot:
        - user: A jar holds 9 buttons. Lee adds 4 more. How many buttons are in the jar?
          assistant: 'The answer is \boxed{13}.'
        - user: There are 3 trays with 5 buns on each. How many buns are there?
          assistant: 'The answer is \boxed{15}.'
    worked examples:
      agent.config.few_shot:
        - user: A jar holds 9 buttons. Lee adds 4 more. How many buttons are in the jar?
          assistant: '9 + 4 = 13. The answer is \boxed{13}.'
        - user: There are 3 trays with 5 buns on each. How many buns are there?
          assistant: '3 * 5 = 15. The answer is \boxed{15}.'
  baseline: no examples
