agent: actor:Actor
benchmark: {name: custom, config: {problems: [{id: a, problem: Compute 1 + 2., answer: 3}]}}
scorer: marker:Marker
