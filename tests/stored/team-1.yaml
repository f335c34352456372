# Three local agents that differ in their steering. Needs no key.
version: 1
agents:
  - name: gated
    model: molace:HuggingFaceTB/SmolLM2-360M-Instruct
  - name: doubter
    model: molace:HuggingFaceTB/SmolLM2-360M-Instruct
    steering: {alpha: -1}
  - name: plain
    model: local:HuggingFaceTB/SmolLM2-360M-Instruct
topology: ring
rounds: 2
