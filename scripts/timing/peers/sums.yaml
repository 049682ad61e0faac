# lm-eval's task: the same problems, and the same check of the last box.
task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: tasks.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: "{{problem}}"
doc_to_target: "{{answer}}"
generation_kwargs: {until: [], max_gen_toks: 1024}
filter_list:
  - name: boxed
    filter:
      - {function: regex, regex_pattern: '\\boxed\{(\d+)\}', group_select: -1}
      - {function: take_first}
metric_list:
  - {metric: exact_match, aggregation: mean, higher_is_better: true}
