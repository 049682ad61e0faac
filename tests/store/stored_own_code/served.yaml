agent: {name: direct_llm, config: {model: scripted}}
serve: {command: [sh, serve.sh, --port, "{port}"], health: /v1/models}
benchmark: {name: custom, config: {problems: [{id: a, problem: Compute 1 + 2., answer: 3}]}}
scorer: marker:Marker
